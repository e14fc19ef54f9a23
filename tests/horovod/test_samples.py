import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from tests.communication.jobs import cells, notes

SAMPLES = Path(__file__).parents[2] / "samples"
TIMELINE, EXPORT = SAMPLES / "runs" / "synthetic-horovod", SAMPLES / "runs" / "synthetic-nsys"


@pytest.mark.parametrize("run", [TIMELINE, EXPORT])
def test_each_is_labelled_and_names_the_slow_rank(run):
    assert cells("summary", run, "synthetic warnings") == [(True, [])]
    assert "Rank 2 makes the others wait" in notes("stragglers", run)


def test_the_two_formats_of_one_job_agree():
    names = "tensor bytes calls negotiation_us queue_us copy_us transfer_us own_transfer_us"
    assert sorted(cells("tensors", TIMELINE, names)) == sorted(cells("tensors", EXPORT, names))
    # The export has one NCCL kernel for each fusion that the timeline's reader has to infer.
    kernels = cells("collectives", EXPORT, "rank timed duration_us")
    of_rank_0 = [duration for rank, timed, duration in kernels if (rank, timed) == (0, None)]
    assert cells("collectives", TIMELINE, "duration_us") == of_rank_0
    by_ticks, by_ranges = (
        cells("stragglers", run, "caused_wait_us")[0] for run in (TIMELINE, EXPORT)
    )
    assert by_ticks == pytest.approx(by_ranges, rel=0.02)


def test_the_script_writes_what_is_committed(tmp_path):
    subprocess.run([sys.executable, SAMPLES / "generate_horovod.py", tmp_path], check=True)
    written, committed = (run / "timeline.json.gz" for run in (tmp_path / TIMELINE.name, TIMELINE))
    assert gzip.decompress(written.read_bytes()) == gzip.decompress(committed.read_bytes())
    names = "rank bytes start_us duration_us"
    assert cells("collectives", tmp_path / EXPORT.name, names) == cells(
        "collectives", EXPORT, names
    )
