"""What each result of a loop depends on, over any number of steps."""

from collections.abc import Callable, Sequence
from typing import Any

from lmc.torch._tracing.graph import CARRY, CUSTOM, OUTSIDE, SLICE, Graph, Node, Ref, refs_in

# The commonest operators whose gradient is zero for a cotangent of zero, whatever their operands.
KEEP_ZEROS = {
    *(CARRY, SLICE, OUTSIDE, "add", "sub", "sum", "cat", "slice", "select", "view", "permute"),
    *("transpose", "squeeze", "unsqueeze", "expand", "clone", "_to_copy", "_to_rounded", "detach"),
}


def live_nodes(graph: Graph) -> list[int]:
    """Those that a result needs, in order."""
    live = {ref.node for ref in graph.carries + graph.emits}
    for index in reversed(range(len(graph.nodes))):
        if index in live:
            live.update(ref.node for ref in refs_in(graph.nodes[index].arguments))
    return sorted(live)


def results_apart(graph: Graph) -> list[int]:
    """The float carries and emits that need arithmetic which another one does not."""
    work = {
        place: {
            index
            for index in _nodes_behind(graph, ref, lambda node: node.arguments, lambda _: True)
            if graph.nodes[index].operator not in KEEP_ZEROS
        }
        for place, ref in enumerate(graph.carries + graph.emits)
        if graph.meta(ref).dtype.is_floating_point
    }
    return [place for place, own in work.items() if any(own - other for other in work.values())]


def reached_by_gradient(graph: Graph, result: Ref) -> set[int]:
    """The nodes to which autograd would find a way from the result."""

    def operands(node: Node) -> Any:
        if node.operator == CUSTOM:
            return tuple(x for x, _ in node.arguments[1])
        reads_no_value = node.operator.startswith("new_") or node.operator.endswith("_like")
        return () if node.operator == "detach" or reads_no_value else node.arguments

    return _nodes_behind(
        graph, result, operands, lambda ref: graph.meta(ref).dtype.is_floating_point
    )


def has_gradient(nodes: Sequence[Node], ref: Ref) -> bool:
    """Whether a value of an unfinished trace would require one, if all its inputs did."""
    carries = tuple(Ref(place) for place, node in enumerate(nodes) if node.operator == CARRY)
    behind = reached_by_gradient(Graph(tuple(nodes), carries, (), ()), ref)
    return any(nodes[place].operator in (CARRY, SLICE, OUTSIDE) for place in behind)


def _nodes_behind(
    graph: Graph, result: Ref, operands: Callable[[Node], Any], passes: Callable[[Ref], bool]
) -> set[int]:
    successors = dict(zip(graph.places_of(CARRY), graph.carries, strict=True))
    found: set[int] = set()
    pending = [result]
    while pending:
        ref = pending.pop()
        if ref.node not in found and passes(ref):
            found.add(ref.node)
            pending += refs_in((operands(graph.nodes[ref.node]), successors.get(ref.node)))
    return found
