"""lmc doctor, and every other command, name what is missing and its cure."""

import json
import shutil

from harness import ToolCase, execute, has_gpu
from mock_nvidia import FILES, MockGpuCase

# Each library's name in the report and in errors, and the version that is wanted.
LIBRARIES = {
    "cuda": ("driver", "the NVIDIA driver", 13),
    "nvrtc": ("NVRTC", "NVRTC 12.8 to 13", 13),
    "cublas": ("cuBLAS", "cuBLAS 12.8 to 13", 13),
    "curand": ("cuRAND", "cuRAND 10", 10),
    "cudnn": ("cuDNN", "cuDNN 9", 9),
    "nccl": ("NCCL", "NCCL 2", 2),
}
BENCH = ("lmrun", "bench", "model.fbs", "--dim=vocab=20", "--min-ms=1")


def examine(case, *words, status=0):
    done = execute(case.folder, "lmc", "doctor", "--json", *words)
    report = json.loads(done.stdout)
    case.assertEqual((done.returncode, report["ok"]), (status, status == 0), done.stdout)
    return {check["name"]: check for check in report["checks"]}


class DoctorTest(ToolCase):
    def test_runs_a_job_on_each_device(self):
        checks = examine(self)
        for name in ("C++ compiler", "cache", "CPU", *(["GPU 0"] if has_gpu() else [])):
            self.assertEqual(checks[name]["status"], "ok", checks[name])
        self.assertIn("a small job ran", checks["CPU"]["summary"])
        for check in checks.values():
            self.assertEqual(check["status"] == "ok", check["cure"] is None, check)
        self.assertRegex(self.ok("lmc", "doctor").stdout, r"(?m)^ok +CPU +.*x86-64")

    def test_without_a_compiler_only_a_plan_runs(self):
        self.new()
        model = ("model.fbs", "--target=cpu", "--data=data")
        self.ok("lmc", "compile", *model)
        self.assertIn("model.fbs runs on cpu", examine(self, *model)["model"]["summary"])
        self.set(LMC_CXX="absent-c++")
        checks = examine(self, status=1)
        self.assertEqual(
            [checks[n]["status"] for n in ("C++ compiler", "CPU")], ["warning", "failed"]
        )
        self.assertIn("install g++", examine(self, *model, status=1)["model"]["cure"])
        self.assertIn("model.plan runs on cpu", examine(self, "model.plan")["model"]["summary"])

    def test_a_compiler_that_only_tells_its_version(self):
        self.write("c++", '#!/bin/sh\n[ "$1" = --version ] || { echo no linker; exit 1; }\n')
        (self.folder / "c++").chmod(0o755)
        self.set(LMC_CXX=self.folder / "c++")
        check = examine(self, status=1)["C++ compiler"]
        self.assertIn("no linker", check["summary"])
        self.assertIn("LMC_CXX", check["cure"])

    def test_a_cache_that_cannot_be_written(self):
        self.set(LMC_CACHE_DIR=self.folder / "data/train.txt/cache")
        check = examine(self)["cache"]
        self.assertEqual(check["status"], "warning")
        self.assertIn("set LMC_CACHE_DIR", check["cure"])

    def test_open_mpi_is_optional(self):
        self.assertIn("libmpi.so", examine(self)["Open MPI"]["path"])
        self.write("broken/libmpi.so.40", "")
        self.set(LD_LIBRARY_PATH=self.folder / "broken")
        check = examine(self)["Open MPI"]
        self.assertEqual(check["status"], "warning")
        self.assertIn("install Open MPI", check["cure"])

    def test_a_model_that_will_not_run(self):
        self.new()
        self.write("cut.fbs", self.read("model.fbs")[:-1])
        self.assertIn("damaged", examine(self, "cut.fbs", status=1)["model"]["summary"])
        check = examine(self, "model.fbs", "--memory-budget=1KB", status=1)["model"]
        self.assertIn("raise --memory-budget", check["cure"])
        self.refused("requires MODEL", "lmc", "doctor", "--target=cpu", status=2)


class GpuLibrariesTest(MockGpuCase):
    def setUp(self):
        super().setUp()
        self.new()

    def check_named(self, key, symptom):
        """By the doctor and by a run that needs it. The CPU still works."""
        name, title, _ = LIBRARIES[key]
        # With a GPU, its job fails: for want of a library, or since a mock computes nothing.
        checks = examine(self, status=0 if key == "cuda" else 1)
        self.assertEqual(
            {check["name"] for check in checks.values() if check["status"] == "warning"}, {name}
        )
        self.assertRegex("\n".join(checks[name]["tried"]), symptom)
        self.assertRegex(checks[name]["cure"], f"install .*{title}")
        self.assertEqual(checks["CPU"]["status"], "ok")
        if key != "nccl":
            scan = "--scan=cudnn" if key == "cudnn" else "--scan=auto"
            message = f"{title} could not be loaded.*needed by.*{symptom}.*to fix:.*install"
            self.refused(message, *BENCH, "--target=cuda", scan)
        self.assertEqual(self.result(*BENCH[1:], "--target=cpu")["device"], "cpu")
        return checks[name]

    def test_all_present(self):
        checks = examine(self, status=1)
        for key, (name, _, major) in LIBRARIES.items():
            self.assertEqual((checks[name]["status"], checks[name]["tried"]), ("ok", []))
            self.assertEqual(checks[name]["path"], str(self.path_of(key)))
            self.assertIn(f"{major}.99", checks[name]["found"])
        self.assertRegex(checks["GPU 0"]["summary"], "Mock GPU, sm_80.*\n.*gave wrong results")
        self.assertEqual(self.result(*BENCH[1:])["device_name"], "Mock GPU")

    def test_each_missing_in_turn(self):
        for key, file in FILES.items():
            with self.subTest(key):
                self.remove(key)
                self.assertIsNone(self.check_named(key, f"{file}: ")["found"])
            self.install(key)

    def test_each_of_a_wrong_version_under_the_right_name(self):
        for key, (_, _, major) in LIBRARIES.items():
            with self.subTest(key):
                oldest = min(major, 12)
                self.set(MOCK_VERSIONS=f"{key}={oldest - 1}")
                check = self.check_named(key, f"{FILES[key]}: it .* {oldest - 1}.99, not {oldest}")
                self.assertIn(f"{oldest - 1}.99", check["found"])

    def test_only_the_driver_may_be_newer(self):
        self.set(MOCK_VERSIONS="cuda=14 cublas=14")
        self.check_named("cublas", "it is version 14.99, not 12.8 to 13")

    def test_only_an_older_toolkit(self):
        self.path_of("cublas").rename(self.folder / "toolkit/libcublasLt.so.11")
        self.check_named("cublas", "libcublasLt.so.11 is there, but is another version")

    def test_a_driver_for_cuda_12_gets_its_libraries(self):
        self.set(MOCK_VERSIONS="cuda=12 nvrtc=12 cublas=12")
        message = "NVRTC 12.8 to 12.x could not be loaded.*libnvrtc.so.13 is there"
        self.refused(message, *BENCH, "--target=cuda")
        for key in ("nvrtc", "cublas"):
            shutil.copy(self.library, self.path_of(key).with_suffix(".12"))
        checks = examine(self, status=1)
        for name in ("NVRTC", "cuBLAS"):
            self.assertRegex(checks[name]["path"], r"\.so\.12$")
        self.assertEqual(self.result(*BENCH[1:])["device_name"], "Mock GPU")

    def test_without_a_driver_the_default_is_the_cpu(self):
        self.ok("lmc", "compile", "model.fbs", "--dim=vocab=20")
        self.remove("cuda")
        self.assertRegex(self.ok(*BENCH).stderr, "target is the CPU .*driver could not be loaded")
        self.assertIn("570", examine(self, "model.plan", status=1)["model"]["cure"])

    def test_a_driver_that_cannot_start(self):
        for status, cure in {
            100: "CUDA_VISIBLE_DEVICES",
            803: "restart",
            999: "nvidia-smi",
        }.items():
            self.set(MOCK_START=status)
            self.assertIn(cure, examine(self)["GPU"]["cure"])
            self.refused(f"could not start.*{cure}", *BENCH, "--target=cuda")
