"""A run as nccl-tests printed it, in a log or in JSON, before any conclusion is drawn."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Timing:
    time_us: float | None = None
    algbw_gbps: float | None = None
    busbw_gbps: float | None = None
    check: float | None = None  # the largest error, or the count of wrong values


@dataclass(frozen=True)
class PrintedRow:
    bytes: int
    count: int | None
    dtype: str | None
    redop: str | None  # None without the column, "" for an empty cell
    root: int | None
    out_of_place: Timing
    in_place: Timing


@dataclass
class PrintedRun:
    program: str | None = None  # named by the test itself
    echoed_program: str | None = None  # named by a line before the run
    ranks: int | None = None
    check_column: str = "#wrong"  # or "error", or "res": it dates the layout
    rows: list[PrintedRow] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failed_validation: bool = False
    is_finished: bool = False
