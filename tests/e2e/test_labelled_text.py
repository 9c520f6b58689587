"""How the classifier reads its files, splits them and reports unknown tokens."""

import csv
import io
import json
import random

from harness import ToolCase

CHANCE = random.Random(0)
WORDS = ["a", "film,", "plot;", '"so"', "very", "it's", "story"]
EXAMPLES = [
    (label, " ".join([*CHANCE.choices(WORDS, k=4), word]))
    for label, word in [("good", "fine"), ("bad", "poor")] * 40
]
TABBED = "".join(f"{label}\t{text}\n" for label, text in EXAMPLES)


def saved(header, row, **options):
    """As a spreadsheet would write the rows that `row` makes of a number, a label and a text."""
    file = io.StringIO()
    writer = csv.writer(file, **options)
    writer.writerows([header.split(",")] if header else [])
    writer.writerows(row(i, *example) for i, example in enumerate(EXAMPLES))
    return file.getvalue()


class LabelledTextTest(ToolCase):
    TRAIN = ("train", "model.fbs", "--data=all.tsv", "--out=run")

    def setUp(self):
        super().setUp()
        settings = ("hidden=8", "embedding=8", "steps=8", "batch=8", "epochs=4", "lr=0.02")
        self.ok("lmc", "new", "classifier", "-o", "model.fbs", *(f"--set={s}" for s in settings))
        self.write("all.tsv", TABBED)

    def test_reads_the_columns_that_the_header_names(self):
        self.result(*self.TRAIN)
        self.ok("lmc", "compile", "run", "-o", "run.plan")
        evaluate = ("eval", "run.plan", "--data=saved")
        expected = self.result("eval", "run.plan", "--data=all.tsv")
        self.assertEqual((expected["examples"], expected["accuracy"]), (80, 1))
        tabs = {"delimiter": "\t"}
        for content in (
            saved("text,label", lambda i, y, x: [x, y]),
            saved("Sentence,Label", lambda i, y, x: [x, y], **tabs),
            saved("label,text,stars", lambda i, y, x: [y, x, y], **tabs),
            saved(",review,sentiment", lambda i, y, x: [i, x, y], delimiter=";"),
            saved("id,verdict,text", lambda i, y, x: [i, y, x], quoting=csv.QUOTE_ALL),
            saved("label,text", lambda i, y, x: [y, x.replace(" ", "\n", 1)], **tabs),
            "Reviews, 2023\n\n" + saved("label,text", lambda i, y, x: [y, x]),
            "label\ttext\n" + TABBED.replace(" ", "\t", 9),
            TABBED.replace(" ", "\t", 9),
            "".join(f"__label__{label} {text}\n" for label, text in EXAMPLES),
            "".join(f"__label__{label}\t{text}\n" for label, text in EXAMPLES),
            "Klasse\tSatz\n" + TABBED,
            "label\ttext\n" + TABBED + "label\ttext\n",
            "".join(f"{text} __label__{label}\n" for label, text in EXAMPLES),
        ):
            with self.subTest(content[:40]):
                self.write("saved", content)
                self.assertEqual(self.result(*evaluate), expected)

        for pattern, content, settings in (
            ("is the text", saved("label,title,body", lambda i, y, x: [y, y, x]), ["text=body"]),
            ("is the label", saved("a,b,text", lambda i, y, x: [i, y, x]), ["label=b"]),
            ("no header", saved("v1,v2", lambda i, y, x: [y, x]), ["label=v1", "text=v2"]),
            ("no header", saved("", lambda i, y, x: [x, y]), ["label=2", "text=1"]),
            ("3 columns", saved("", lambda i, y, x: [y, x, y], **tabs), ["label=1", "text=2"]),
        ):
            with self.subTest(content[:40]):
                self.write("saved", content)
                self.refused(f"{pattern}.*--set", "lmrun", *evaluate)
                self.assertEqual(
                    self.result(*evaluate, *(f"--set={s}" for s in settings)), expected
                )

        # Two stray quotes do not make one cell of the lines between them.
        self.write("saved", 'label\ttext\ngood\t"a fine\nbad\tpoor"\n')
        self.assertEqual(self.result(*evaluate)["examples"], 2)
        self.write("saved", "__label__good fine\n__label__good __label__bad so so\n")
        self.refused("saved:2: a line needs one __label__", "lmrun", *evaluate)

    def test_predict_answers_for_a_file(self):
        self.result(*self.TRAIN)
        plain = "".join(f"{text}\n" for _, text in EXAMPLES)
        expected = self.ok("lmrun", "predict", "run", input=plain).stdout
        self.assertEqual(expected.split()[::2], [label for label, _ in EXAMPLES])
        for content in plain, "text\n" + plain, TABBED, saved("id,text", lambda i, y, x: [i, x]):
            self.write("saved", content)
            self.assertEqual(self.ok("lmrun", "predict", "run", "--data=saved").stdout, expected)
        both = self.ok("lmrun", "predict", "run", "--prompt=fine", "--top=2").stdout.split()
        self.assertEqual(both[::2], ["good", "bad"])
        for option in "--split=8,1,1", "--prompt=a", "--valid=saved", "--blank-lines=eos":
            self.refused("no effect", "lmrun", "predict", "run", "--data=saved", option, status=2)

    def test_copies_stay_in_one_split(self):
        spellings = ("a\tw{0} x{0}", "b\tW{0}  X{0}", "a\tw{0} x{0}")
        self.write("all.tsv", "".join(f"{s.format(i)}\n" for s in spellings for i in range(50)))
        done = self.ok("lmrun", *self.TRAIN, "--lowercase", "--split=80,10,10", "--json")
        # Each text has words of its own, so none that is held out may be in the vocabulary.
        self.assertEqual(len(self.read("run/vocab.txt").split()), 2 + 2 * 40)
        self.assertIn("30 of the 30 tokens in the test part of all.tsv", done.stderr)
        test = self.result("eval", "run", "--data=all.tsv", "--split=80,10,10")
        self.assertEqual(test["examples"], 15)
        self.assertAlmostEqual(test["loss"], json.loads(done.stdout)["test_loss"])

        self.write("held.tsv", "a\tw1 x1\nb\tnew\n")
        files = ("--train=all.tsv", "--valid=held.tsv", "--test=held.tsv")
        log = self.ok("lmrun", "train", "model.fbs", *files, "--out=own", "--max-steps=1").stderr
        self.assertIn("training has copies of 1 of the 2 texts in held.tsv", log)

    def test_reports_text_that_is_all_unknown(self):
        chance = random.Random(0)
        texts = ["".join(chance.choices("股票市场消息比赛", k=7)) for _ in range(60)]
        self.write("all.tsv", "".join(f"{i % 2}\t{text}\n" for i, text in enumerate(texts)))
        self.write("new.tsv", "0\t市场比赛\n")
        commands = (
            ("eval", "run", "--data=new.tsv"),
            ("predict", "run", "--data=new.tsv"),
            ("predict", "run", "--prompt=市场比赛"),
        )
        for words in (self.TRAIN, *commands):
            self.assertRegex(self.ok("lmrun", *words).stderr, "(?s)read as <unk>.*unit=character")
        for words in ((*self.TRAIN, "--overwrite", "--set=unit=character"), *commands):
            self.assertNotIn("<unk>", self.ok("lmrun", *words).stderr)
