"""Host and device time of operators and annotations: by name, by input shape and by call stack."""

from collections.abc import Iterable

from tb_plugin.backend.model.notes import Note, info
from tb_plugin.backend.model.trace import OPERATORS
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
from tb_plugin.backend.runs.name_filter import NameFilter, filter_by_name
from tb_plugin.backend.runs.options import OPERATOR_OPTION, SCOPE_OPTIONS, Option
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.runs.scope import Scope, has_gpu_work, scopes_of
from tb_plugin.backend.runs.totals import (
    Describe,
    describe_inputs,
    describe_stacks,
    total_operators,
)
from tb_plugin.backend.views.columns import PATH
from tb_plugin.backend.views.stacking import stacked
from tb_plugin.backend.views.table import Column, Row, Table, table_of
from tb_plugin.backend.views.tally import SLOWEST_CALL, absence, by_self_time, graph_notes
from tb_plugin.backend.views.view import View

_NAME = Column("name", None, "The operator or annotation")
_SHAPES = Column("input_shapes", None, "The sizes of its inputs, as JSON; [] is not a tensor")
_TYPES = Column("input_types", None, "The types of its inputs")
_CALLER = Column("caller", None, "The innermost Python frame outside PyTorch, else the innermost")
_STACK = Column("stack", None, "The Python frames around it, outermost first, joined by ;")
_TOTALS = (
    Column("calls", "count", "How many times it was called"),
    Column("host_total_us", "us", "Time on the host; a call within itself counts once"),
    Column("host_self_us", "us", "Time on the host outside its child operators"),
    Column("device_total_us", "us", "The GPU work launched by it or by operators within it"),
    Column("device_self_us", "us", "The GPU work launched by it and not by a child operator"),
    Column("tensor_core_pct", "%", "The share of its device total on Tensor Cores"),
    Column("slowest_us", "us", "The longest host or device total of one call"),
)
_LINE_OPTION = Option("caller", str, "FRAME", "only the operators that this line of code calls")
_OPERATORS = Column("operators", None, "Its costliest operators")
_SUMMED = "calls", "host_self_us", "device_self_us"
_MAX_OPERATORS_NAMED = 3
_UNOWNED = (
    "Another {} of GPU work is in no row: it was launched outside operators, or before the trace "
    "began. The kernels view has it."
)


def _view(describe: Describe | None, keys: tuple[Column, ...] = (), no_keys: str = "") -> View:
    """A row for each name and `keys`. `no_keys` is the note's code for a trace that lacks them."""

    def tabulate(run: Run) -> Table:
        scopes = scopes_of(run)
        only = filter_by_name(run.option(OPERATOR_OPTION), scopes, OPERATORS)
        cells, unowned_ns = total_operators(scopes, only, [key.name for key in keys], describe)
        path = PathColumn([], []) if keys else find_path_column(run)
        cells[PATH.name] = path.by_name_us(cells["name"], TracePath.by_operator)
        columns = (_NAME, *keys, *_TOTALS, *([] if keys else [PATH]), *SLOWEST_CALL)
        table = by_self_time(stacked(columns, [cells]))
        if not len(table):
            table.add_notes(_why_empty(scopes, only))
            return table
        if no_keys and not any(cells[keys[0].name]):
            table.add_notes(absence(no_keys, scopes))
        elif not keys:
            table.add_notes(*_summarise(table, scopes))
            if unowned_ns and only is None:
                text = _UNOWNED.format(format_duration(unowned_ns))
                table.add_notes(info("work_outside_operators", text))
            table.add_notes(*graph_notes(scopes), *path.notes)
        table.add_notes(*(only.notes if only else []))
        return table

    return View(tabulate, (*SCOPE_OPTIONS, OPERATOR_OPTION))


def _why_empty(scopes: list[Scope], only: NameFilter | None) -> Note:
    if only:
        return info("no_match", f"No operator here has {only.text!r} in its name.")
    if all(scope.is_whole for scope in scopes):
        return absence("no_operators", scopes)
    return info("no_operators", "There are no operators in this part of the trace.")


def _summarise(table: Table, scopes: list[Scope]) -> list[Note]:
    calls, names = format_count(sum(table["calls"]), "call"), format_count(len(table), "operator")
    host, has_gpu = format_duration(1000 * sum(table["host_self_us"])), has_gpu_work(scopes)
    take, launch = ("takes", "launches") if sum(table["calls"]) == 1 else ("take", "launch")
    text = f"{calls} of {names} {take} {host} on the host."
    if has_gpu:
        device = format_duration(1000 * sum(table["device_self_us"]))
        text = f"{calls} of {names} {take} {host} on the host and {launch} {device} of GPU work."
    notes = [info("verdict", text)]
    if len(scopes) > 1:
        notes.append(info("several_traces", f"Figures are sums over {len(scopes):,} traces."))
    return notes if has_gpu else [*notes, absence("no_gpu_work", scopes)]


_STACKS = _view(describe_stacks, (_CALLER, _STACK), "no_stacks")


def by_line(run: Run) -> Table:
    """A row for each line of code that calls operators."""
    stacks = _STACKS.tabulate(run)
    rows = []
    for line in _rows_by(stacks, "caller"):
        names = _merged_table((_NAME,), map(_merge, _rows_by(line, "name")))["name"]
        rows.append(_merge(line) | {"operators": ", ".join(names[:_MAX_OPERATORS_NAMED])})
    table = _merged_table((_CALLER, _OPERATORS), rows)
    table.add_notes(*stacks.note_details)
    return table


def of_line(run: Run) -> Table:
    """A row for each operator that one line calls, with its costliest stack."""
    line = run.option(_LINE_OPTION) or None
    rows = [row for row in _STACKS.tabulate(run) if row["caller"] == line]
    return _merged_table((_NAME, _STACK), map(_merge, _rows_by(rows, "name")))


def _rows_by(rows: Iterable[Row], column: str) -> list[list[Row]]:
    groups: dict[str | None, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return list(groups.values())


def _merge(rows: list[Row]) -> Row:
    """The first of the rows, with the sums of all. Only self times can be summed."""
    known = [name for name in _SUMMED if rows[0][name] is not None]
    return rows[0] | {name: round(sum(row[name] for row in rows), 3) for name in known}


def _merged_table(keys: tuple[Column, ...], rows: Iterable[Row]) -> Table:
    summed = [column for column in _TOTALS if column.name in _SUMMED]
    return by_self_time(table_of((*keys, *summed, *SLOWEST_CALL), list(rows)))


class _OperatorsView(View):
    def build(self, run: Run, baseline: Run | None = None) -> Table:
        return super().build(keep_whole_job(run), baseline)


_BY_NAME = _view(None)
VIEWS = {
    "operators": _OperatorsView(_BY_NAME.tabulate, (*_BY_NAME.options, PATH_OPTION)),
    "operators-of-file": View(
        lambda run: _BY_NAME.tabulate(of_chosen_file(run)),
        (*_BY_NAME.options, FILE_OPTION),
        is_public=False,
        lists_every_file=True,
    ),
    "operator-shapes": _view(describe_inputs, (_SHAPES, _TYPES), "no_shapes"),
    "operator-stacks": _STACKS,
    "operator-lines": View(by_line, SCOPE_OPTIONS, is_public=False),
    "line-operators": View(of_line, (*SCOPE_OPTIONS, _LINE_OPTION), is_public=False),
}
