"""The profiler's steps, as the host saw them."""

import re
from dataclasses import dataclass

import numpy as np

from tb_plugin.backend.analysis.columns import UNKNOWN, Columns, names_match
from tb_plugin.sampler.arrays import Ints

STEP_NAME = re.compile(r"^ProfilerStep#([0-9]{1,18})$")


@dataclass(frozen=True)
class Steps:
    """In time order."""

    number: Ints
    event: Ints
    start_ns: Ints
    end_ns: Ints

    def at(self, time_ns: Ints) -> Ints:
        """The number of the step round each time, or UNKNOWN."""
        begun = np.searchsorted(self.start_ns, time_ns, "right")
        return np.where(
            time_ns < np.append(0, self.end_ns)[begun], self.last_begun(time_ns), UNKNOWN
        )

    def last_begun(self, time_ns: Ints) -> Ints:
        """The number of the last step to begin by each time, or UNKNOWN."""
        return np.append(UNKNOWN, self.number)[np.searchsorted(self.start_ns, time_ns, "right")]


def find_steps(trace: Columns, operators: Ints) -> Steps:
    events = trace.events
    rows = operators[names_match(trace, operators, STEP_NAME)]
    rows = rows[np.argsort(events.start_ns[rows], kind="stable")]
    numbers = [int(name.partition("#")[2]) for name in trace.strings(events.name[rows])]
    start_ns = events.start_ns[rows]
    return Steps(np.array(numbers, np.int64), rows, start_ns, start_ns + events.duration_ns[rows])
