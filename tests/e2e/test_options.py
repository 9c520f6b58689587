"""No command accepts an option and ignores it."""

import weights_file
from harness import ToolCase, sentences
from test_tasks import OWN_UPDATE, REGRESSION

TEXT = "--text=data/test.txt"


class UnusedOptionTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.new()

    def assert_unused(self, commands):
        """The last word of each is the option."""
        for command in commands:
            words = command.split()
            with self.subTest(command):
                self.refused(words[-1].split("=")[0], *words, status=2)

    def test_data_names_the_text_to_read(self):
        self.write("all.txt", sentences(400))
        split = ("--data=all.txt", "--split=6,2,2")
        trained = self.result("train", "model.fbs", *split, "--out=run", "--max-steps=9")
        evaluated = self.result("eval", "run", *split)
        self.assertAlmostEqual(evaluated["perplexity"], trained["test_perplexity"], 4)
        for command in ("eval", "predict", "score"):
            expected = self.ok("lmrun", command, "run", TEXT).stdout
            for option in ("--data=data/test.txt", "--data=data", "--test=data/test.txt"):
                self.assertEqual(self.ok("lmrun", command, "run", option).stdout, expected)

    def test_of_a_language_model(self):
        self.train("--max-steps=1")
        self.ok("lmc", "compile", "run", "--entry=predict", "-o", "m.plan")
        named = "--train=data/train.txt --valid=data/valid.txt --test=data/test.txt"
        self.assert_unused(
            [
                f"lmrun eval run {TEXT} --data=data",
                f"lmrun eval run {TEXT} --split=1,1,1",
                f"lmrun eval run {TEXT} --train=data/train.txt",
                "lmrun eval run --test=data/test.txt --data=data",
                "lmrun eval run --data=data --split=1,1,1",
                f"lmrun eval run {TEXT} --alone --rank-timeout=5",
                "lmrun predict run --prompt=a --data=data",
                "lmrun score run --data=data/test.txt --split=1,1,1",
                "lmrun score run --blank-lines=skip",
                "lmrun generate run --data=data",
                "lmrun generate run --beam=2 --seed=3",
                "lmrun bench run --lowercase",
                f"lmrun train model.fbs --out=new {named} --data=run",
                f"lmrun train model.fbs --out=new --data=data/train.txt {named} --split=1,1,1",
                "lmc compile run --data=data",
                "lmc compile model.fbs --data=data --test=data/test.txt",
                "lmc compile model.fbs --split=1,1,1",
                "lmc check m.plan --data=data",
                "lmc check m.plan --rank=0/2",
                "lmc dump model.fbs --rank=0/2",
                "lmc opt model.fbs --precision=f64",
                "lmc opt model.fbs --pass=simplify --dim=batch=2",
            ]
        )
        self.refused("--weights: .*empty", "lmrun", "eval", "run", "--weights", "", TEXT, status=2)
        tune = ("lmrun", "train", "run", "--data=data", "--out=new")
        self.refused("init has no effect", *tune, "--set=init=0.5")
        self.refused("two layers or more", *tune, "--set=layer_dropout=0.5")

    def test_of_another_graph(self):
        graph = REGRESSION.replace("NAME", "train_step").replace("UPDATE", OWN_UPDATE)
        self.write("g.lmir", graph)
        self.write("doubles.lmir", graph.replace("f32", "f64"))
        x, y = weights_file.Tensor([1, 80], [1] * 80), weights_file.Tensor([80, 1], [1] * 80)
        self.write("xy", weights_file.serialize({"x": x, "y": y}))
        train = "lmrun train g.lmir --data=xy --out=run"
        self.assert_unused(
            [
                f"{train} --lowercase",
                f"{train} --min-count=2",
                f"lmrun bench g.lmir {TEXT}",
                "lmrun call g.lmir --inputs=xy --outputs=out --data=data",
                "lmc compile g.lmir --blank-lines=eos",
                "lmc compile doubles.lmir --precision=f32",
            ]
        )
        self.refused("lr has no effect.*'learning_rate'", *train.split(), "--set=lr=0.5")

    def test_a_name_that_fits_two_splits(self):
        (self.folder / "data/valid.txt").unlink()
        (self.folder / "data/train.txt").rename(self.folder / "data/train_valid.txt")
        train = ("lmrun", "train", "model.fbs", "--data=data", "--out=run", "--max-steps=1")
        self.refused("train_valid.txt fits both train and valid", *train)
        self.ok(*train, "--train=data/train_valid.txt", "--valid=data/train_valid.txt")
