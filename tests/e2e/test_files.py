"""Where files go, and who may read them."""

import os
import resource
import stat
import subprocess

import weights_file
from harness import TIMEOUT, ToolCase, command_line, execute, sentences
from test_faults import COMPILE, MODEL, TRAIN, limit

NEW = ("lmc", "new", "classifier", "-o")
OLD_TOKENS, OLD_KERNELS = "a" * 16 + ".tokens", "b" * 32 + ".kernels"


class LinkTest(ToolCase):
    def link(self, name, target):
        (self.folder / name).symlink_to(target)

    def test_a_file_is_written_where_its_link_points(self):
        self.ok(*NEW, "expected")
        self.write("store/private", "earlier")
        (self.folder / "store/private").chmod(0o600)
        self.link("store/near", "private")
        self.link("chain", "store/near")
        self.link("dangling", "store/new")
        for link, target in {"chain": "store/private", "dangling": "store/new"}.items():
            self.ok(*NEW, link)
            self.assertTrue((self.folder / link).is_symlink())
            self.assertTrue(self.read(target) == self.read("expected"))
        self.assertEqual(stat.S_IMODE((self.folder / "store/private").stat().st_mode), 0o600)
        self.link("loop", "loop")
        self.refused("cannot write loop: Too many levels", *NEW, "loop")

    def test_a_folder_is_made_where_its_link_points(self):
        self.new()
        self.link("run", "store/run")
        self.train("--max-steps=1")
        self.assertTrue((self.folder / "store/run/weights.safetensors").exists())

    def test_standard_output_may_be_a_file_or_a_pipe(self):
        self.write("model.lmir", MODEL)
        self.write("in", weights_file.serialize({"x": weights_file.Tensor([2], [0, 1])}))
        self.link("stdout", "/proc/self/fd/1")
        call = ("lmrun", "call", "model.lmir", "--inputs=in", "--outputs")
        self.ok(*call, "expected")
        line = command_line(*call, "stdout")
        options = {"cwd": self.folder, "stderr": subprocess.DEVNULL, "timeout": TIMEOUT}
        self.assertEqual(subprocess.check_output(line, **options), self.read("expected"))
        self.write("log", "earlier")
        with (self.folder / "log").open("ab") as log:
            subprocess.check_call(line, stdout=log, **options)
        self.assertEqual(self.read("log"), b"earlier" + self.read("expected"))


class FirstCheckpointTest(ToolCase):
    def test_none_is_promised_if_none_was_written(self):
        self.new()
        self.train("--max-steps=1", out="earlier")
        full = limit(resource.RLIMIT_FSIZE, len(self.read("earlier/checkpoint.safetensors")) // 2)
        for out in (("--out=run",), ("--out=earlier", "--overwrite")):
            before = self.files()
            done = execute(self.folder, *TRAIN[:-1], *out, **full)
            self.assertRegex(done.stderr, "cannot write .*checkpoint.safetensors")
            self.assertNotRegex(done.stderr, "kept|--resume")
            self.assertTrue(self.files() == before)


class CacheTest(ToolCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o022))
        self.write("model.lmir", MODEL)
        self.cache = self.folder / "cache"
        self.set(LMC_CACHE_DIR=self.cache)

    def modes(self):
        paths = (self.cache, *self.cache.iterdir())
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in paths}

    def tokenize(self, text):
        """Fails once the text is read, which saves compiling."""
        self.write(text, sentences(50_000))
        words = ("compile", "model.fbs", "--train", text, "--min-count=1000000")
        self.assertIn("no token occurs", execute(self.folder, "lmc", *words).stderr)
        return set(self.cache.glob("*.tokens"))

    def test_it_is_closed_to_others(self):
        self.new()
        self.tokenize("text")
        self.ok(*COMPILE, "plan")
        modes = self.modes()
        self.assertEqual(modes.pop("cache"), 0o700)
        self.assertEqual(set(modes.values()), {0o600})

    def test_so_is_an_earlier_versions(self):
        for name in (OLD_TOKENS, OLD_KERNELS):
            self.write(f"cache/{name}", "private words")
        self.ok(*COMPILE, "plan")
        modes = self.modes()
        self.assertEqual((modes["cache"], modes[OLD_KERNELS]), (0o700, 0o600))
        self.assertNotIn(OLD_TOKENS, modes)

    def test_the_usual_folder_is_closed_whatever_it_holds(self):
        self.set(LMC_CACHE_DIR="", XDG_CACHE_HOME=self.folder)
        self.write("lmc/notes", "")
        self.ok(*COMPILE, "plan")
        self.assertEqual(stat.S_IMODE((self.folder / "lmc").stat().st_mode), 0o700)

    def test_what_is_not_its_own_is_left_alone(self):
        for name in ("my.tokens", "my.kernels", OLD_KERNELS):
            self.write(f"cache/{name}", "content")
        self.set(LMC_CACHE_LIMIT="1B")
        self.ok(*COMPILE, "plan")
        self.assertEqual(self.modes(), {"cache": 0o755, "my.tokens": 0o644, "my.kernels": 0o644})

    def test_it_forgets_texts_that_are_gone(self):
        self.new()
        kept = self.tokenize("kept")
        self.tokenize("removed")
        self.assertEqual(len(self.tokenize("replaced")), 3)
        (self.folder / "removed").unlink()
        self.write("replaced", "other words")
        self.ok(*COMPILE, "plan")
        self.assertEqual(set(self.cache.glob("*.tokens")), kept)

    def test_the_least_recently_used_go_first(self):
        self.new()
        self.set(LMC_CACHE_LIMIT="3MB")  # An entry has 1.4 MB.
        first = self.tokenize("first")
        second = self.tokenize("second") - first
        execute(self.folder, "lmc", "compile", "model.fbs", "--train=first", "--min-count=1000000")
        left = self.tokenize("third")
        self.assertEqual((len(left), first <= left, second <= left), (2, True, False))
        self.set(LMC_CACHE_LIMIT="lots")
        self.refused("LMC_CACHE_LIMIT: expected a size", *COMPILE, "plan")
