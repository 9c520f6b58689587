"""A Recurrent that lmc 0.1 pickled names this function, for a cache that it no longer has."""


def Calls(*_: object) -> None:
    return None
