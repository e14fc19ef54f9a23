"""One module a view. Listing it here puts it in `tbtrace report`, in Python and in the routes."""

from collections.abc import Callable
from typing import NamedTuple

from tb_plugin.backend.errors import OptionError
from tb_plugin.backend.views.collectives import collective_groups, collectives
from tb_plugin.backend.views.common import say_count
from tb_plugin.backend.views.overlap import exposed, overlap, overlap_by_step
from tb_plugin.backend.views.run import Run
from tb_plugin.backend.views.stragglers import stragglers
from tb_plugin.backend.views.summary import summary
from tb_plugin.backend.views.table import Table
from tb_plugin.backend.views.yardstick import nccl_tests


class View(NamedTuple):
    tabulate: Callable[[Run], Table]
    reads_traces: bool = True

    def build(self, run: Run) -> Table:
        table = self.tabulate(run)
        generated = sum(trace.facts.synthetic for trace in run.traces) * self.reads_traces
        if generated and all(column.name != "synthetic" for column in table.columns):
            traces = say_count(generated, "synthetic trace")
            table.notes.append(f"This is from {traces}, generated and not recorded.")
        return table


VIEWS = {
    "summary": View(summary),
    "overlap": View(overlap),
    "overlap-steps": View(overlap_by_step),
    "exposed": View(exposed),
    "collectives": View(collectives),
    "collective-groups": View(collective_groups),
    "stragglers": View(stragglers),
    "nccl-tests": View(nccl_tests, reads_traces=False),
}


def find_view(name: str) -> View:
    if name not in VIEWS:
        raise OptionError(f"view must be one of {', '.join(VIEWS)}")
    return VIEWS[name]
