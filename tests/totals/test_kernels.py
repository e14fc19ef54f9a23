import random

import numpy as np
import pytest

import tb_plugin
from tests.builder import STREAM, complete, kernel, operator, write_trace
from tests.communication.jobs import cells, launched, write_rank
from tests.totals.test_operators import GEMM, table


def configured(ts, dur, at, blocks, occupancy_pct):
    args = {"grid": [blocks, 1, 1], "block": [128, 1, 1], "registers per thread": 32}
    args |= {"shared memory": 0, "est. achieved occupancy %": occupancy_pct, "blocks per SM": 0.5}
    return launched(GEMM, ts, dur, at=at, **args)


@pytest.fixture
def path(tmp_path):
    copy = complete("gpu_memcpy", "Memcpy HtoD", 300, 2, STREAM, bytes=8000)
    events = [
        operator("linear", 10, 40),
        operator("mm", 11, 30),
        *configured(100, 10, 19, 4, 20),
        *configured(110, 30, 29, 8, 60),
        operator("bmm", 60, 10),
        *configured(140, 20, 61, 4, 20),
        kernel("ncclKernel_AllReduce", 200, 40),
        copy,
        {**copy, "ts": 310, "args": {}},
    ]
    return write_trace(tmp_path / "trace.json", events)


def test_by_name(path):
    columns = "calls total_us share_pct mean_us min_us p50_us p90_us max_us launch_delay_us"
    assert cells("kernels", path, columns) == [
        (3, 60, 60, 20, 10, 20, 28, 30, 80.5),
        (1, 40, 40, 40, 40, 40, 40, 40, None),
    ]
    assert cells("kernels", path, "tensor_cores communication occupancy_pct blocks_per_sm") == [
        (True, False, 40, 0.5),
        (False, True, None, None),
    ]


def test_by_operator_and_launch_configuration(path):
    columns = "operator grid block registers shared_memory_bytes total_us"
    assert table("kernel-launches", path, columns, kernel=GEMM) == [
        ("mm", "8, 1, 1", "128, 1, 1", 32, 0, 30),
        ("bmm", "4, 1, 1", "128, 1, 1", 32, 0, 20),
        ("mm", "4, 1, 1", "128, 1, 1", 32, 0, 10),
    ]


def test_an_operator_has_the_kernels_of_those_in_it(path):
    assert table("kernels", path, "name calls total_us", operator="linear") == [(GEMM, 2, 40)]


def test_bandwidth_is_of_the_copies_that_say_their_size(path):
    assert cells("copies", path, "calls total_us bytes bandwidth_gbps") == [(2, 4, 8000, 4)]


@pytest.mark.parametrize("seed", range(5))
def test_percentiles_and_bins_over_ranks_equal_numpy(tmp_path, seed):
    chance, durations_us = random.Random(seed), {"a": [], "b": [], "c": []}
    for rank in range(2):
        events = []
        for at in range(chance.randrange(1, 60)):
            name, dur = chance.choice("aaaaabbc"), int(10 ** chance.uniform(-1, 6)) / 1000
            events.append(kernel(name, 2000 * (at + 1), dur))
            durations_us[name].append(dur)
        write_rank(tmp_path, rank, events)
    for name, *found in cells("kernels", tmp_path, "name min_us p50_us p90_us p99_us max_us"):
        wanted = np.percentile(durations_us[name], [0, 50, 90, 99, 100])
        assert found == pytest.approx(wanted, abs=0.001)
    every_us = np.concatenate(list(durations_us.values()))
    bins = tb_plugin.report("kernel-histogram", tmp_path)
    assert sum(bins["calls"]) == len(every_us)
    for row in bins:
        assert row["calls"] == ((every_us >= row["from_us"]) & (every_us < row["below_us"])).sum()


def test_an_occupancy_that_was_not_estimated_is_unknown(tmp_path):
    path = write_trace(tmp_path / "t.json", configured(100, 10, 19, 4, 0))
    assert cells("kernels", path, "occupancy_pct") == [None]
