import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks/ranks.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_the_benchmark_of_ranks_measures_every_row(tmp_path):
    command = [sys.executable, BENCHMARK, "--many", "9", "--few", "2", "--work-dir", tmp_path]
    table, _ = subprocess.check_output(command, text=True, timeout=600).split("\n\n")
    ratios = [float(row.split("|")[4]) for row in table.splitlines()[2:]]
    assert len(ratios) == 11
    assert min(ratios) > 0
    assert list(tmp_path.iterdir()) == []
