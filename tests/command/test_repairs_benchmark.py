import subprocess
import sys
from pathlib import Path

import pytest

from tests.builder import operator, write_trace

BENCHMARK = Path(__file__).parents[2] / "benchmarks/repairs.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_the_benchmark_of_repairs_measures_every_row(tmp_path):
    trace = write_trace(tmp_path / "a.json", [operator("add", 10 * i + 1, 5) for i in range(1500)])
    sizes = ["--slices", "8", "--names", "8", "--repeats", "1"]
    table = subprocess.check_output([sys.executable, BENCHMARK, trace, *sizes], text=True)
    rows = [row.split("|") for row in table.splitlines()[2:]]
    assert ["in 2 events" in row[1] for row in rows] == [True] * 3 + [False] * 8
    assert min(float(row[4]) for row in rows) > 0
