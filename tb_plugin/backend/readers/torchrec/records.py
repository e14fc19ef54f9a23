"""A sharding plan, as TorchRec's planner prints it. Its GB and MB are powers of 1024."""

from dataclasses import dataclass, field
from typing import NamedTuple


class RankLoad(NamedTuple):
    rank: int
    hbm_gb: float | None
    hbm_pct: float | None
    ddr_gb: float | None
    ddr_pct: float | None
    perf_ms: float | None
    forward_compute_ms: float | None
    forward_comm_ms: float | None
    backward_compute_ms: float | None
    backward_comm_ms: float | None
    prefetch_ms: float | None
    input_mb: float | None
    output_mb: float | None
    shards: str | None


class EmbeddingTable(NamedTuple):
    name: str
    sharding: str | None
    kernel: str | None
    perf_ms: float | None
    hbm_gb: float | None
    ddr_gb: float | None
    pooling_factor: float | None
    output: str | None
    features: int | None
    dim: int | None
    hash_size: int | None
    ranks: str | None  # such as "4", "0-15" or "11,27,57"

    def is_on(self, rank: int) -> bool:
        spans = (part.strip().partition("-") for part in (self.ranks or "").split(","))
        ends = ((first, last or first) for first, _, last in spans)
        return any(a.isdecimal() and b.isdecimal() and int(a) <= rank <= int(b) for a, b in ends)


@dataclass
class Plan:
    """Without ranks, the planner found no plan, and the tables are its closest try."""

    ranks: dict[int, RankLoad] = field(default_factory=dict)
    tables: list[EmbeddingTable] = field(default_factory=list)  # names can repeat
    figures: dict[str, float | str] = field(default_factory=dict)  # named in figures.py
    warnings: list[str] = field(default_factory=list, compare=False)
