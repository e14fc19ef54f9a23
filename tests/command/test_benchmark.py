import subprocess
import sys
from pathlib import Path

import pytest

from tests.builder import operator, write_trace

BENCHMARK = Path(__file__).parents[2] / "benchmarks/run.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_the_benchmark_measures_every_row(tmp_path):
    events = [operator("aten::add", 10 * i + 1, 5) for i in range(100)]
    traces = write_trace(tmp_path / "a.json", events), write_trace(tmp_path / "b.json", events[:10])
    flags = "--also", traces[1], "--huge", traces[0], "--repeats", "1", "--zooms", "5"
    output = subprocess.check_output([sys.executable, BENCHMARK, *traces, *flags], text=True)
    *tables, _ = output.split("\n\n")
    ratios = [[float(row.split("|")[4]) for row in each.splitlines()[2:]] for each in tables]
    assert list(map(len, ratios)) == [12, 5]
    assert min(map(min, ratios)) > 0


def test_the_benchmark_of_stragglers_finds_the_slow_rank(tmp_path):
    trace = write_trace(tmp_path / "a.json", [operator("aten::add", 1, 5)])
    flags = "--collectives", "20", "--groups", "2"
    command = [sys.executable, BENCHMARK.with_name("stragglers.py"), trace, *flags]
    row = subprocess.check_output(command, text=True, timeout=300).splitlines()[2]
    assert float(row.split("|")[3]) > 0


def test_the_benchmark_of_views_times_each(tmp_path):
    trace = write_trace(tmp_path / "a.json", [operator("aten::add", 1, 5)])
    command = [sys.executable, BENCHMARK.with_name("views.py"), trace]
    table, _ = subprocess.check_output(command, text=True, timeout=300).split("\n\n")
    ratios = [float(row.split("|")[3]) for row in table.splitlines()[2:]]
    assert len(ratios) == 21
    assert min(ratios) > 0
