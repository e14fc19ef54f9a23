"""What a method of linking hands back."""

from dataclasses import dataclass, field

import numpy as np

from tb_plugin.backend.linking.result import Method, Reason
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints


@dataclass
class Pairs:
    """The columns have a row for each of the ET's nodes."""

    event: Ints
    method: Array
    reason: Array
    chosen_by: str = ""
    edit_distance: int | None = None
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def none(cls, nodes: int) -> "Pairs":
        return cls(np.full(nodes, NO_ROW, np.int32), *np.zeros((2, nodes), np.uint8))

    @property
    def linked(self) -> int:
        return int(np.count_nonzero(self.event != NO_ROW))

    @property
    def linked_events(self) -> Ints:
        return self.event.compress(self.event != NO_ROW)

    def add(self, rows: Ints, events: Ints, method: Method) -> None:
        self.event[rows], self.method[rows], self.reason[rows] = events, method, Reason.NONE
