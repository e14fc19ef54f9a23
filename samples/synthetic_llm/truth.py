"""A rank's true totals, kept by the simulation as it goes."""

from collections import Counter
from typing import Literal

Work = Literal["compute", "comm", "memory"]


class Truth:
    def __init__(self) -> None:
        self.slices = 0
        self.caused_wait_ns = 0
        self._range_ns: tuple[int, int] | None = None
        self._gpu_range_ns: tuple[int, int] | None = None
        self._edges: list[tuple[int, Work, int]] = []
        self._totals_ns: Counter[str] = Counter()

    def add_slice(self, start_ns: int, end_ns: int) -> None:
        self.slices += 1
        self._range_ns = widen(self._range_ns, start_ns, end_ns)

    def add_gpu_work(self, work: Work, start_ns: int, end_ns: int) -> None:
        self._gpu_range_ns = widen(self._gpu_range_ns, start_ns, end_ns)
        self._edges += [(start_ns, work, 1), (end_ns, work, -1)]

    def settle(self) -> None:
        """Folds the work so far into the totals. No later work may overlap it."""
        running: Counter[Work] = Counter()
        previous_ns = 0
        for time_ns, work, change in sorted(self._edges):
            if running["compute"]:
                state = "overlap" if running["comm"] else "compute_alone"
            else:
                state = "comm" if running["comm"] else "memory" if running["memory"] else "none"
            self._totals_ns[state] += time_ns - previous_ns
            running[work] += change
            previous_ns = time_ns
        self._edges.clear()

    def totals(self) -> dict[str, int]:
        assert self._range_ns
        assert self._gpu_range_ns
        span_ns, states_ns = self._gpu_range_ns[1] - self._gpu_range_ns[0], self._totals_ns
        compute_ns = states_ns["compute_alone"] + states_ns["overlap"]
        return {
            "slices": self.slices,
            "duration_ns": self._range_ns[1] - self._range_ns[0],
            "span_ns": span_ns,
            "compute_ns": compute_ns,
            "comm_ns": states_ns["comm"] + states_ns["overlap"],
            "overlap_ns": states_ns["overlap"],
            "exposed_comm_ns": states_ns["comm"],
            "exposed_memory_ns": states_ns["memory"],
            "idle_ns": span_ns - compute_ns - states_ns["comm"] - states_ns["memory"],
            "caused_wait_ns": self.caused_wait_ns,
        }


def widen(range_ns: tuple[int, int] | None, start_ns: int, end_ns: int) -> tuple[int, int]:
    if range_ns is None:
        return start_ns, end_ns
    return min(range_ns[0], start_ns), max(range_ns[1], end_ns)
