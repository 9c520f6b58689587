"""This lmc opens the files of every format version, and its schemas have only grown since."""

import json
import re
import shutil
import unittest

from harness import ROOT, ToolCase, has_gpu

VERSIONS = sorted((ROOT / "tests/fixtures").glob("format*"))
TEXTS = ("--train=text.txt", "--valid=text.txt", "--test=text.txt")


def declarations(schema):
    """The members of each table, struct, enum and union, and the file's settings, as written."""
    schema = re.sub(r"//.*|\(deprecated\)", "", schema)
    found = {
        " ".join(head.split()): ["".join(m.split()) for m in re.split("[;,]", body) if m.strip()]
        for head, body in re.findall(r"\b((?:table|struct|enum|union) [^{]+)\{([^}]*)\}", schema)
    }
    return found | {line: [] for line in re.findall("(?:root_type|file_identifier) [^;]+", schema)}


def broken_rules(old_schema, new_schema):
    """Those of schema/README.md that a schema's text can show."""
    new = declarations(new_schema)
    for name, members in declarations(old_schema).items():
        if name not in new or new[name][: len(members)] != members:
            yield f"{name} has lost or changed something"
        elif name.startswith("struct") and new[name] != members:
            yield f"{name} has grown"
        elif any("required" in member for member in new[name][len(members) :]):
            yield f"{name} has a new required field"


class SchemaTest(unittest.TestCase):
    def test_this_version_has_fixtures(self):
        version = re.search(r"kFormatVersion = (\d+)", (ROOT / "schema/envelope.h").read_text())
        self.assertIn(f"format{version[1]}", [folder.name for folder in VERSIONS])

    def test_the_schemas_extend_every_earlier_one(self):
        for old in (
            folder / "schema" / n for folder in VERSIONS for n in ("model.fbs", "plan.fbs")
        ):
            new = ROOT / "schema" / old.name
            self.assertIn("root_type " + old.stem.title(), declarations(old.read_text()))
            self.assertEqual(list(broken_rules(old.read_text(), new.read_text())), [], old)

    def test_the_check_tells_growth_from_change(self):
        old = """enum E : byte { A, B } struct S { x: int; } union U { T }
                 table T { a: int = 1; z: E; } file_identifier "ABCD";"""
        allowed = {
            "z: E;": "z: E (deprecated); y: S; // new\n",
            "A, B": "A, B, C",
            "{ T }": "{ T, V }",
        }
        forbidden = [
            ("z: E;", ""),
            ("z: E;", "z: E; y: string (required);"),
            ("z: E;", "y: int; z: E;"),
            ("a: int = 1", "a: long = 1"),
            ("a: int = 1", "a: int = 2"),
            ("A, B", "B, A"),
            ("byte", "short"),
            ("x: int;", "x: int; y: int;"),
            ("ABCD", "ABCE"),
        ]
        for change in allowed.items():
            self.assertEqual(list(broken_rules(old, old.replace(*change))), [], change)
        for change in forbidden:
            self.assertEqual(len(list(broken_rules(old, old.replace(*change)))), 1, change)


class FixtureTest(ToolCase):
    def each_version(self):
        """Copies its files into the test's folder, and gives what they should yield."""
        for version in VERSIONS:
            shutil.copytree(version, self.folder, dirs_exist_ok=True)
            yield json.loads(self.read("expected.json"))

    def assert_evaluates(self, model, expected, *words):
        perplexity = self.result("eval", model, "--text=text.txt", *words)["perplexity"]
        self.assertAlmostEqual(perplexity / expected["perplexity"], 1, delta=1e-4, msg=model)

    def test_a_model_folder_and_a_plan_evaluate(self):
        for expected in self.each_version():
            self.assert_evaluates("run", expected, "--target=cpu")
            self.assert_evaluates("cpu.plan", expected)

    def test_a_model_folder_scores_and_generates(self):
        for expected in self.each_version():
            lines = self.ok("lmrun", "score", "run", "--text=text.txt", "--target=cpu").stdout
            scores = [float(line.split()[0]) for line in lines.splitlines()[:3]]
            for score, stored in zip(scores, expected["first_scores"], strict=True):
                self.assertAlmostEqual(score, stored, delta=1e-4)
            for way, text in expected["texts"].items():
                words = ("generate", "run", "--prompt=a", way, "--target=cpu")
                self.assertEqual(self.ok("lmrun", *words).stdout, f"{text}\n")

    def test_a_checkpoint_resumes(self):
        for expected in self.each_version():
            result = self.result("train", "--resume=run", "--max-steps=60", *TEXTS)
            ratio = result["test_perplexity"] / expected["perplexity_at_step_60"]
            self.assertAlmostEqual(ratio, 1, delta=1e-4)

    def test_a_plan_with_collectives_takes_a_step(self):
        for _ in self.each_version():
            self.assertIn("all_reduce", self.ok("lmc", "dump", "rank.plan").stdout)
            self.assertEqual(self.result("bench", "rank.plan", "--min-ms=1")["device"], "cpu")

    def test_gpu_plans_open_and_on_an_h100_evaluate(self):
        is_hopper = has_gpu() and ", sm_90," in self.ok("lmc", "doctor").stdout
        for expected in self.each_version():
            for plan in ("cuda-auto.plan", "cuda-cudnn.plan"):
                self.assertIn("plan for cuda sm_90", self.ok("lmc", "dump", plan).stdout)
                if is_hopper:
                    self.assert_evaluates(plan, expected)
