"""nccl-tests: its results as a table, and as the curve against which collectives are measured."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from tb_plugin.backend.collective_types import bus_factor
from tb_plugin.backend.discovery import printable
from tb_plugin.backend.errors import TraceError
from tb_plugin.backend.readers.nccl_tests import Benchmark, read_nccl_tests
from tb_plugin.backend.views.common import BYTES, COLLECTIVE, RANKS
from tb_plugin.backend.views.run import Run
from tb_plugin.backend.views.table import Column, Table, table_of

_COLUMNS = (
    COLLECTIVE,
    RANKS,
    BYTES,
    Column("dtype", None, "The type of the elements"),
    Column("time_us", "us", "The time of one operation, out of place"),
    Column("algbw_gbps", "GB/s", "Size over time, out of place"),
    Column("busbw_gbps", "GB/s", "Bus bandwidth, out of place"),
    Column("in_place_time_us", "us", "The time of one operation, in place"),
    Column("in_place_busbw_gbps", "GB/s", "Bus bandwidth, in place"),
    Column("log", None, "The file that nccl-tests wrote"),
    Column("test", None, "Which of the file's runs, counting from 1"),
)
_NO_RESULTS = (
    "No nccl-tests log lies in this run's folder. Put one there, such as the output of "
    "all_reduce_perf on the same machines, to see what the network can do."
)


def nccl_tests(run: Run) -> Table:
    notes: list[str] = []
    rows = [
        (
            *(benchmark.collective, benchmark.ranks, row.bytes, row.dtype, row.time_us),
            *(row.algbw_gbps, row.busbw_gbps, row.in_place_time_us, row.in_place_busbw_gbps),
            *(log, number),
        )
        for log, number, benchmark in _read_all(run, notes)
        for row in benchmark.rows
    ]
    return table_of(_COLUMNS, rows, notes if rows or notes else [_NO_RESULTS])


def _read_all(run: Run, notes: list[str]) -> Iterator[tuple[str, int, Benchmark]]:
    for path in run.find_benchmarks():
        log = printable(path)
        try:
            benchmarks = read_nccl_tests(path)
        except TraceError as error:
            notes.append(printable(str(error)))
            continue
        for number, benchmark in enumerate(benchmarks, 1):
            place = f"{log}, test {number}" if len(benchmarks) > 1 else log
            notes += [f"{place}: the test failed: {benchmark.error}"] * bool(benchmark.error)
            notes += [f"{place}: {warning}" for warning in benchmark.warnings]
            yield log, number, benchmark


class Expectation(NamedTuple):
    time_ns: float | None = None
    caveat: str | None = None


class _Curve(NamedTuple):
    ranks: int | None
    sizes_bytes: list[int]  # rising
    times_ns: list[float]


class Yardstick:
    def __init__(self, run: Run) -> None:
        self.notes: list[str] = []
        best: dict[tuple[str, int | None], dict[int, float]] = {}
        for _, _, benchmark in _read_all(run, self.notes):
            for row in benchmark.rows:
                if benchmark.collective and row.bytes and (time_us := row.time_us):
                    times = best.setdefault((benchmark.collective, benchmark.ranks), {})
                    times[row.bytes] = min(1000 * time_us, times.get(row.bytes, math.inf))
        self._curves: dict[str, list[_Curve]] = {}
        for (collective, ranks), times in best.items():
            curve = _Curve(ranks, sorted(times), [times[size] for size in sorted(times)])
            self._curves.setdefault(collective, []).append(curve)

    def expect(
        self, collective: str | None, ranks: int | None, size_bytes: int | None
    ) -> Expectation:
        """Interpolates time between the measured sizes, on logarithmic axes. Never extrapolates."""
        collective = "sendrecv" if collective in ("send", "recv") else collective
        if not collective or not size_bytes or collective not in self._curves:
            return Expectation()
        curve = min(self._curves[collective], key=lambda one: abs((one.ranks or 0) - (ranks or 0)))
        sizes, times = curve.sizes_bytes, curve.times_ns
        caveats, scale = [], 1.0
        if not ranks or not curve.ranks:
            caveats.append("rank count unknown")
        elif ranks != curve.ranks:
            caveats.append(f"measured on {curve.ranks} ranks")
            ours, theirs = bus_factor(collective, ranks), bus_factor(collective, curve.ranks)
            scale = ours / theirs if ours and theirs else 1.0  # at the same bus bandwidth
        if not sizes[0] <= size_bytes <= sizes[-1]:
            return Expectation(None, "; ".join([*caveats, "size outside the measured range"]))
        time_ns = times[above := bisect_left(sizes, size_bytes)]
        if sizes[above] != size_bytes:
            short = math.log(sizes[above] / size_bytes) / math.log(sizes[above] / sizes[above - 1])
            time_ns *= (times[above - 1] / time_ns) ** short
        return Expectation(scale * time_ns, "; ".join(caveats) or None)
