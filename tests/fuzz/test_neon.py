"""The scanner's NEON build, under an emulator, against the portable build for this machine."""

import gzip
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SAMPLES = HERE.parents[1] / "samples/runs"
TOOLS = CROSS_COMPILER, EMULATOR, COMPILER = "aarch64-linux-gnu-gcc", "qemu-aarch64", "gcc"
VALID = [b"", b'\\"', b"\\\\", b"\\u00e9", b" ", b"\x7f", "é".encode(), "😀".encode()]
INVALID = [b'"', b"\\", b"\0", b"\n", b"\x1f", b"\x80", b"\xff"]
PLACES = range(48)  # three vectors

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, TOOLS)), reason=f"needs {', '.join(TOOLS)}"
)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """Call with text, for the number of events that both builds took in the same way."""
    folder = tmp_path_factory.mktemp("builds")
    neon, portable, source = folder / "neon", folder / "portable", HERE / "dump.c"
    subprocess.run([CROSS_COMPILER, "-O3", "-static", source, "-o", neon], check=True)
    subprocess.run([COMPILER, "-O1", "-DTBTRACE_SCALAR", source, "-o", portable], check=True)

    def run(text):
        made = subprocess.check_output([EMULATOR, neon], input=text)
        assert made == subprocess.check_output([portable], input=text)
        return int(made.partition(b"\n")[0])

    return run


def events_with(marks):
    event = b'{"ph":"X","name":"%s%s%s","ts":1,"dur":1}'
    return b",".join(event % (b"x" * at, mark, b"y" * 20) for mark in marks for at in PLACES)


def test_a_special_byte_is_found_at_every_place_in_a_vector(scan):
    assert scan(events_with(VALID)) == len(VALID) * len(PLACES)
    assert scan(events_with(INVALID)) == 0


@pytest.mark.parametrize("run", ["cpu-ddp", "synthetic-llm"])
def test_the_samples_are_read_alike(scan, run):
    [trace] = (SAMPLES / run).glob("rank0.*.pt.trace.json.gz")
    assert scan(gzip.decompress(trace.read_bytes())) > 1000
