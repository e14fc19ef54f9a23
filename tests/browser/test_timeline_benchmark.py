import subprocess
import sys
from pathlib import Path

from tests.browser.conftest import find_chromium
from tests.builder import operator, write_trace

BENCHMARK = Path(__file__).parents[2] / "benchmarks/frames.py"


def test_the_benchmark_of_frames_measures_every_row(tmp_path):
    trace = write_trace(tmp_path / "w.json", [operator("add", 10 * i + 1, 5) for i in range(100)])
    flags = ["--seconds", "0.2", "--tours", "2", "--chromium", find_chromium()]
    command = [sys.executable, BENCHMARK, trace, trace, *flags]
    table, _ = subprocess.check_output(command, text=True, timeout=300).split("\n\n")
    ratios = [float(row.split("|")[4]) for row in table.splitlines()[2:]]
    assert len(ratios) == 3
    assert min(ratios) > 0
