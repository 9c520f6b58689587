"""A recorded graph is validated without its dropout, of whatever kind."""

import lmc
import weights_file
from harness import ToolCase


def fit(entry, batch):
    x = entry.input("x", [3, batch])
    table = entry.parameter("table", [2, 1], lmc.filled_with(1))
    ids = lmc.cast(x * 0, "i32")
    is_dropped = lmc.embedding(ids, entry.random_mask([2, 1], 0.3))  # a whole row at a time
    ones = lmc.select(is_dropped, 0, lmc.embedding(ids, table) * (1 / 0.7))
    x = lmc.locked_dropout(entry, x * lmc.reshape(ones, x.shape), 0.4)

    def step(total, row):
        return [total + lmc.dropout(entry, row, 0.1)], []

    (total,), _ = lmc.scan([lmc.zeros([batch])], [lmc.dropout(entry, x, 0.9)], step)
    entry.output("loss", lmc.mean(total * total))


class ValidationTest(ToolCase):
    def valid_loss(self, *entries):
        builder = lmc.Builder()
        batch = builder.dimension("batch", 4)
        for name in entries:
            builder.entry_point(name, lambda entry: fit(entry, batch))
        self.write("x", weights_file.serialize({"x": weights_file.Tensor([3, 80], [2] * 240)}))
        paths = {"data": self.folder / "x", "out": self.folder / "run"}
        return lmc.train(builder.finish(), **paths, epochs=1, set={"lr": 1e-12})["valid_loss"]

    def test_a_copy_of_the_training_loss_has_none(self):
        self.assertEqual(self.valid_loss("fit"), 36)

    def test_a_validate_of_the_users_own_stays_as_it_is(self):
        self.assertNotEqual(self.valid_loss("fit", "validate"), 36)
