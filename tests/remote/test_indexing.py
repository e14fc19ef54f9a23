"""`tbtrace index` on a bucket, by processes and by a Dask cluster."""

import importlib.util

import pytest

from tests.faults.machine import tbtrace
from tests.needs import missing
from tests.remote.test_reading import SLICES, big_trace, small_trace
from tests.remote.test_tab import Tab
from tests.scale.cluster import Cluster


@pytest.fixture(params=["processes", "dask"])
def flags(request, bucket, tmp_path):
    """The cluster is started after the bucket, to have its settings."""
    if request.param == "processes":
        yield []
        return
    if not importlib.util.find_spec("distributed"):
        missing("Dask")
    (cluster := Cluster(tmp_path)).add_worker()
    yield ["--scheduler", cluster.address]
    cluster.stop()


def test_each_trace_is_downloaded_once_for_the_command_and_the_tab(bucket, flags):
    for first_seed in (0, 2):  # the second time, the files have been replaced
        contents = [big_trace(first_seed + rank) for rank in (0, 1)]
        urls = [bucket.put(f"run/w{n}.pt.trace.json", each) for n, each in enumerate(contents)]
        bucket.proxy.exchanges.clear()
        result = tbtrace("index", bucket.url, *flags)
        assert result.returncode == 0, result.stderr
        assert all(f"{url}: {SLICES:,} slices" in result.stderr for url in urls)
        assert bucket.downloaded_bytes() == sum(map(len, contents))
        assert [each.method for each in bucket.proxy.exchanges].count("GET") <= 2 + 2 * 5
    bucket.proxy.exchanges.clear()
    [run] = Tab(bucket.url).listing()["runs"]
    assert [trace["state"] for trace in run["traces"]] == ["ready", "ready"]
    assert bucket.downloaded_bytes() == 0


def test_a_trace_that_stays_cut_off_is_named_and_the_others_finish(bucket, flags):
    urls = [bucket.put(f"run/w{rank}.pt.trace.json", small_trace(rank)) for rank in range(3)]
    bucket.proxy.meddle = lambda _, target, __: 10 if "/w1." in target else None
    result = tbtrace("index", bucket.url, *flags)
    [line] = [line for line in result.stderr.splitlines() if line.startswith(f"tbtrace: {urls[1]}")]
    assert "reading stopped at byte 0" in line
    assert (result.returncode, result.stderr.count("ready in")) == (1, 2)
