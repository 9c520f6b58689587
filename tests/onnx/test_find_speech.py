"""models/find_speech, built as docs/real-time.md says, on speech from eSpeak NG."""

import re
import shutil
import struct
import subprocess
import tempfile
import wave
from pathlib import Path

import numpy as np
import onnxruntime

import manual
from harness import BIN, ROOT, TEST_DATA, execute
from onnx_case import OnnxCase

RATE, CONTEXT, FRAME = 16000, 64, 512
INTEGERS, FLOATS, MU_LAW, EXTENSIBLE = 1, 3, 7, 0xFFFE
GUID_ENDING = bytes.fromhex("000000001000800000aa00389b71")


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def format_chunk(encoding=INTEGERS, bits=16, channels=1, rate=RATE, extensible=False):
    block = channels * bits // 8
    tag = EXTENSIBLE if extensible else encoding
    content = struct.pack("<HHIIHH", tag, channels, rate, rate * block, block, bits)
    if extensible:
        content += struct.pack("<HHIH", 22, bits, 0, encoding) + GUID_ENDING
    return chunk(b"fmt ", content)


def riff(*chunks):
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks))


def wav(samples, **settings):
    return riff(format_chunk(**settings), chunk(b"data", samples.tobytes()))


class FindSpeechTest(OnnxCase):
    @classmethod
    def setUpClass(cls):
        if TEST_DATA is None or not shutil.which("espeak-ng"):
            return
        scratch = tempfile.TemporaryDirectory(prefix="lmc-speech-")
        cls.addClassCleanup(scratch.cleanup)
        cls.home = Path(scratch.name)
        (cls.home / "models").symlink_to(ROOT / "models")
        (cls.home / "silero_vad.onnx").symlink_to(
            TEST_DATA / "data/real-models/silero_vad_v6/model.onnx"
        )
        manual.extract(ROOT / "docs/real-time.md", cls.home, "Finding speech")
        strict = 'cc() { command cc -std=c99 -Wall -Wextra -pedantic -Werror "$@"; }'
        script = f'PATH="{BIN}:$PATH"; {strict}; . ./commands.sh'
        subprocess.run(["sh", "-c", script], cwd=cls.home, check=True)

    def setUp(self):
        super().setUp()
        self.model = self.outside_data("data/real-models/silero_vad_v6/model.onnx")
        if not shutil.which("espeak-ng"):
            self.skipTest("there is no espeak-ng")
        self.program = self.home / "find_speech"
        first, second = self.spoken("the cat sat on the mat"), self.spoken("one dog ran home")
        pause = np.zeros(RATE, np.int16)
        self.samples = np.concatenate([pause, first, pause, second])
        self.speech = np.cumsum([RATE, len(first), RATE, len(second)]).reshape(2, 2) / RATE

    def spoken(self, text):
        path = self.folder / "spoken.wav"
        subprocess.run(["espeak-ng", "-w", path, text], check=True)
        with wave.open(str(path)) as file:
            samples = np.trim_zeros(np.frombuffer(file.readframes(file.getnframes()), "<i2"))
            places = np.arange(0, len(samples), file.getframerate() / RATE)
        return np.interp(places, np.arange(len(samples)), samples).astype(np.int16)

    def printed(self, content, *words):
        self.write("a.wav", content)
        return self.ok(self.program, *words, "a.wav").stdout

    def test_probabilities_are_onnx_runtime_s(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        peer = onnxruntime.InferenceSession(self.model, options)
        audio = np.pad(self.samples / np.float32(2**15), (CONTEXT, FRAME))[None]
        state, wanted = np.zeros((2, 1, 128), np.float32), []
        for at in range(0, len(self.samples), FRAME):
            frame = audio[:, at : at + CONTEXT + FRAME]
            output, state = peer.run(None, {"input": frame, "state": state, "sr": np.array(RATE)})
            wanted.append((at / RATE, output.item()))
        found = np.loadtxt(self.printed(wav(self.samples), "--frames").splitlines())
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4)

    def test_finds_both_sentences_and_nothing_in_silence(self):
        found = np.loadtxt(self.printed(wav(self.samples)).splitlines())
        np.testing.assert_allclose(found, self.speech, rtol=0, atol=0.2)
        self.assertEqual(self.printed(wav(np.zeros_like(self.samples))), "")

    def test_is_static(self):
        headers = subprocess.check_output(["readelf", "-l", self.program], text=True)
        self.assertEqual(set(re.findall("LOAD|INTERP|DYNAMIC", headers)), {"LOAD"})

    def test_every_form_of_the_same_sound(self):
        x = self.samples & ~0xFF
        wide, data = x.astype("<i4") << 16, chunk(b"data", x.tobytes())
        other = np.int32(np.arange(len(x)) % 100) << 16
        forms = {
            "8 bits": wav(np.uint8((x >> 8) + 128), bits=8),
            "24 bits": wav(wide.view(np.uint8).reshape(-1, 4)[:, 1:], bits=24, extensible=True),
            "32 bits": wav(wide, bits=32),
            "floats": wav(np.float32(x / 2**15), encoding=FLOATS, bits=32, extensible=True),
            "doubles": wav(x / 2**15, encoding=FLOATS, bits=64),
            "stereo": wav(np.stack([wide + other, wide - other], 1), bits=32, channels=2),
            "more chunks": riff(
                chunk(b"JUNK", b"odd"), format_chunk(), data, chunk(b"LIST", b"\x7f" * 2000)
            ),
            "no length": riff(format_chunk(), b"data\xff\xff\xff\xff" + x.tobytes()),
        }
        wanted = self.printed(wav(x), "--frames")
        for name, content in forms.items():
            self.assertEqual(self.printed(content, "--frames"), wanted, name)
        piped = subprocess.check_output([self.program, "--frames", "-"], input=wav(x))
        self.assertEqual(piped.decode(), wanted)

    def test_errors_name_their_cause(self):
        x = self.samples
        for cause, content in {
            "44100 samples a second.*\n  to fix: sox": wav(x, rate=44100),
            "does not start as a WAV file": b"ID3" + bytes(99),
            "cut short, before its first sample": wav(x)[:30],
            r"after 2\.000 s, it is cut short": wav(x)[: 44 + 4 * RATE + 1],
            "compressed": wav(x, encoding=MU_LAW, bits=8),
            "neither integers .* nor floats": wav(x, encoding=FLOATS),
            "channels": wav(x, channels=0),
            "no format chunk": riff(chunk(b"data", x.tobytes())),
            "format chunk is too short": riff(chunk(b"fmt ", bytes(14))),
            "has no samples": wav(x[:0]),
            "not finite": wav(np.float32([0, np.nan]), encoding=FLOATS, bits=32),
        }.items():
            self.write("a.wav", content)
            done = execute(self.folder, self.program, "a.wav")
            self.assertRegex(done.stderr, f"^find_speech: error: a.wav: .*{cause}")
            self.assertEqual(done.returncode, 1)
        self.assertIn("No such file", execute(self.folder, self.program, "b.wav").stderr)
        self.assertIn("Is a directory", execute(self.folder, self.program, "data").stderr)
        self.assertEqual(execute(self.folder, self.program, "--frames").returncode, 2)
