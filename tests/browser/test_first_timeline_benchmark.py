import re
import subprocess
import sys
from pathlib import Path

from tests.browser.conftest import find_chromium
from tests.builder import operator, write_trace

BENCHMARK = Path(__file__).parents[2] / "benchmarks/first_timeline.py"


def run(trace):
    find_chromium()
    command = [sys.executable, BENCHMARK, trace]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_first_timeline_is_timed_with_an_empty_and_a_warm_cache(tmp_path):
    result = run(write_trace(tmp_path / "w.json.gz", [operator("add", 1, 5)]))
    assert re.fullmatch(r"empty cache: [\d.]+ s\nwarm cache: [\d.]+ s\n", result.stdout), result


def test_a_trace_that_does_not_open_gives_its_error_and_no_time(tmp_path):
    (tmp_path / "w.json").touch()
    result = run(tmp_path / "w.json")
    assert (result.returncode, result.stdout) == (1, "")
    assert "empty" in result.stderr
