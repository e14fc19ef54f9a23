"""What the reader returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    """One size. The fields that do not say `in_place` are out of place. 1 GB is 1e9 bytes."""

    bytes: int
    dtype: str | None
    time_us: float | None
    algbw_gbps: float | None
    busbw_gbps: float | None
    in_place_time_us: float | None
    in_place_busbw_gbps: float | None


@dataclass(frozen=True)
class Benchmark:
    """One run of one test. A failed run keeps the rows it printed."""

    collective: str | None
    ranks: int | None
    rows: list[Measurement]
    error: str | None
    warnings: list[str]
    program: str | None = None  # such as all_reduce_perf; only where the file's content names it
