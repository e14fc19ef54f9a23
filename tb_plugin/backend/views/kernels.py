"""The GPU's work: kernels by name and by launch configuration, their histogram, and copies."""

from collections.abc import Callable, Sequence
from functools import partial

from tb_plugin.backend.analysis.grouping import Cells
from tb_plugin.backend.model.notes import info
from tb_plugin.backend.model.trace import OPERATORS, Kind
from tb_plugin.backend.model.wording import format_count, format_duration
from tb_plugin.backend.replay.path_column import (
    FILE_OPTION,
    PATH_OPTION,
    PathColumn,
    find_path_column,
    keep_whole_job,
    of_chosen_file,
)
from tb_plugin.backend.replay.path_times import TracePath
from tb_plugin.backend.runs.name_filter import filter_by_name
from tb_plugin.backend.runs.options import OPERATOR_OPTION, SCOPE_OPTIONS, Option
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.runs.scope import has_gpu_work, scopes_of
from tb_plugin.backend.runs.totals import WorkFilter, bin_kernels, total_copies, total_kernels
from tb_plugin.backend.store.aside import Aside
from tb_plugin.backend.views.columns import OPERATOR, PATH
from tb_plugin.backend.views.stacking import stacked
from tb_plugin.backend.views.table import Column, Table
from tb_plugin.backend.views.tally import SLOWEST_CALL, absence
from tb_plugin.backend.views.view import View

_KERNEL_OPTION = Option(
    "kernel", str, "NAME", "only this kernel, or those whose name contains NAME"
)

_NAME = Column("name", None, "Its full name")
_MAX = Column("max_us", "us", "Its longest duration")
_TOTALS = (
    Column("calls", "count", "How many times it ran"),
    Column("total_us", "us", "The sum of its durations"),
    Column("share_pct", "%", "Its share of this table's total"),
    Column("mean_us", "us", "Its mean duration"),
)
_KERNEL = (
    *_TOTALS,
    Column("min_us", "us", "Its shortest duration"),
    Column("p50_us", "us", "Its median duration"),
    Column("p90_us", "us", "The 90th percentile of its durations"),
    Column("p99_us", "us", "The 99th percentile of its durations"),
    _MAX,
    Column("launch_delay_us", "us", "The median time from the launch call's end to its start"),
    Column("tensor_cores", None, "Whether its name says that it uses Tensor Cores"),
    Column("communication", None, "Whether it is a collective, and not compute"),
    Column("blocks_per_sm", "number", "Below 1, some multiprocessors idle"),
    Column("occupancy_pct", "%", "Estimated occupancy, weighted by duration"),
)
_LAUNCH = (
    OPERATOR,
    Column("grid", None, "Blocks in each dimension"),
    Column("block", None, "Threads of a block in each dimension"),
    Column("registers", "count", "Registers for each thread"),
    Column("shared_memory_bytes", "bytes", "Shared memory for each block"),
)
_COPY = (
    Column("bytes", "bytes", "How much it copied or set"),
    Column("bandwidth_gbps", "GB/s", "Bytes over the duration of the calls that give them"),
)
_BIN = (
    Column("from_us", "us", "The bin holds durations from this"),
    Column("below_us", "us", "The bin holds durations below this"),
)


def kernels(run: Run) -> Table:
    def find_path() -> PathColumn:
        # The path's totals are by name, so they do not fit a part of a name's calls.
        return PathColumn([], []) if run.option(OPERATOR_OPTION) else find_path_column(run)

    def total(work: WorkFilter) -> Cells:
        cells = total_kernels(work, by_launch=False)
        return cells | {PATH.name: path.result().by_name_us(cells["name"], TracePath.by_work)}

    with Aside() as aside:
        path = aside.start(find_path)
        table = _tabulate(run, (_NAME, *_KERNEL, PATH), total)
    if len(table):
        calls, names = format_count(sum(table["calls"]), "call"), format_count(len(table), "kernel")
        time = format_duration(1000 * sum(table["total_us"]))
        share_pct = sum(row["share_pct"] or 0 for row in table if row["tensor_cores"])
        take = "takes" if sum(table["calls"]) == 1 else "take"
        text = f"{calls} of {names} {take} {time}, {share_pct:.3g}% of it on Tensor Cores."
        table.note_details.insert(0, info("verdict", text))
        if (traces := len(scopes_of(run))) > 1:
            table.add_notes(info("several_traces", f"Figures are over {traces:,} traces."))
        table.add_notes(*path.result().notes)
    return table


def kernel_launches(run: Run) -> Table:
    return _tabulate(run, (_NAME, *_LAUNCH, *_KERNEL), partial(total_kernels, by_launch=True))


def kernel_histogram(run: Run) -> Table:
    return _tabulate(run, (*_BIN, *_TOTALS), bin_kernels).sorted_by("from_us")


def copies(run: Run) -> Table:
    return _tabulate(run, (_NAME, *_TOTALS, _MAX, *_COPY), total_copies, "copies or memsets")


def _tabulate(
    run: Run, columns: Sequence[Column], total: Callable[[WorkFilter], Cells], noun: str = "kernels"
) -> Table:
    scopes = scopes_of(run)
    work = WorkFilter(
        scopes,
        filter_by_name(run.option(OPERATOR_OPTION), scopes, OPERATORS),
        filter_by_name(run.option(_KERNEL_OPTION), scopes, [Kind.KERNEL]),
    )
    table = stacked((*columns, *SLOWEST_CALL), [total(work)])
    filters = {"kernel": work.name, "operator": work.operator}
    if len(table):
        table.add_notes(*(note for each in filters.values() if each for note in each.notes))
        return table.sorted_by("total_us", descending=True)
    given = [f"{name}={each.text!r}" for name, each in filters.items() if each]
    if not has_gpu_work(work.scopes):
        table.add_notes(absence("no_gpu_work", work.scopes))
    elif given:
        table.add_notes(info("no_match", f"No {noun} here match {' and '.join(given)}."))
    else:
        table.add_notes(info("nothing_in_scope", f"There are no {noun} here."))
    return table


class _KernelsView(View):
    def build(self, run: Run, baseline: Run | None = None) -> Table:
        return super().build(keep_whole_job(run), baseline)


_OPTIONS = (*SCOPE_OPTIONS, OPERATOR_OPTION, _KERNEL_OPTION)
VIEWS = {
    "kernels": _KernelsView(kernels, (*_OPTIONS, PATH_OPTION)),
    "kernels-of-file": View(
        lambda run: kernels(of_chosen_file(run)),
        (*_OPTIONS, FILE_OPTION),
        is_public=False,
        lists_every_file=True,
    ),
    "kernel-launches": View(kernel_launches, _OPTIONS),
    "kernel-histogram": View(kernel_histogram, _OPTIONS),
    "copies": View(copies, (*SCOPE_OPTIONS, OPERATOR_OPTION)),
}
