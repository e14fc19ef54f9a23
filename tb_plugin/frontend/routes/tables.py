"""The `table` route: any view of a run or a trace, filtered, sorted, and paged or as CSV."""

from collections.abc import Callable, Generator, Hashable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from werkzeug import Request, Response

from tb_plugin.backend.files.discovery import Stamp
from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.indexing.catalog import Catalog
from tb_plugin.backend.indexing.view_process import ViewProcess
from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.store.demand import taking_a_turn
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.views import find_view
from tb_plugin.backend.views.table import (
    Rows,
    Table,
    csv_pieces,
    in_batches,
    row_order,
    rows_matching,
    unknown_columns,
)
from tb_plugin.backend.views.view import View
from tb_plugin.frontend.http import (
    encode_json,
    flag_parameter,
    has_client_gone,
    integer_parameter,
    streamed_reply,
    text_parameter,
)
from tb_plugin.frontend.requested_run import Pacer, RequestedRun, requested_run
from tb_plugin.sampler.arrays import Array

# For a view that needs more of a request than its options: gives the run to build it from.
Preparer = Callable[[Request, Run], Run]

MAX_PAGE_ROWS = 1_000_000
_MAX_QUICK_ROWS = 20_000
_MAX_ROW_COUNT = 2**31 - 1
_SUBJECTS = ("run", "trace", "baseline_run", "baseline_trace")


class _Wanted(NamedTuple):
    """A view's whole table, and the rows of it that a request asks for."""

    view: str
    runs: list[Run]  # the run, with the view's options, and then any baseline
    key: Hashable  # names the table
    version: Hashable  # of the files that it is made from; None if that cannot be told
    filter: str
    sort: str
    is_descending: bool


class TableRoute:
    """Has the view process build a view once for each state of its run, and keep it for paging."""

    def __init__(
        self, catalog: Catalog, views: ViewProcess, preparers: Mapping[str, Preparer], pacer: Pacer
    ) -> None:
        self._catalog, self._views, self._preparers, self._pacer = catalog, views, preparers, pacer

    def serve(self, request: Request) -> Response:
        name = text_parameter(request, "view")
        if (output_format := request.args.get("format", "json")) not in ("json", "csv"):
            raise OptionError("format must be json or csv")
        view = find_view(name, may_be_private=True)
        prefixes = ("", "baseline_") if view.needs_baseline else ("",)
        with ExitStack() as stack:
            runs = [self._paced_run(request, prefix, stack) for prefix in prefixes]
            wanted = self._wanted(name, view, request, runs)
            about: dict[str, Any] = {"what": name, "run": request.args["run"]}
            about["is_abandoned"] = partial(has_client_gone, request)
            if output_format == "csv":
                disposition = {"Content-Disposition": f"attachment; filename={name}.csv"}
                pieces = self._views.stream(_csv, wanted, **about)
                return streamed_reply(pieces, headers=disposition, mimetype="text/csv")
            offset = row_count(request, "offset", 0)
            limit = row_count(request, "limit", _MAX_ROW_COUNT)
            of_runs = {
                "errors": list(dict.fromkeys(error for each in runs for error in each.errors)),
                "pending": sum(each.pending for each in runs),
            }
            page = slice(offset, offset + limit)
            body = self._views.call(_json_page, wanted, page, MAX_PAGE_ROWS, of_runs, **about)
            return Response(body, mimetype="application/json")

    def _paced_run(self, request: Request, prefix: str, stack: ExitStack) -> RequestedRun:
        run = requested_run(self._catalog, request, prefix)
        if request.args.get(f"{prefix}trace") or request.args.get("format") == "csv":
            return run
        return stack.enter_context(self._pacer.working_on(request.args[f"{prefix}run"], run))

    def _wanted(self, name: str, view: View, request: Request, runs: list[RequestedRun]) -> _Wanted:
        """Options that the view lacks are ignored, so a page sends its scope to all its views."""
        names = [option.name for option in view.options if not option.is_path]
        texts = {key: request.args[key] for key in names if key in request.args}
        options, prepare = view.read_options(texts), self._preparers.get(name, lambda _, run: run)
        others = view.other_files and _stamps(view.other_files(runs[0].run))
        sort = request.args.get("sort", "")
        return _Wanted(
            view=name,
            runs=[prepare(request, replace(each.run, options=options)) for each in runs],
            key=(name, *texts.items(), *map(request.args.get, _SUBJECTS)),
            version=None if view.reads_other_files else (others, *(each.version for each in runs)),
            filter=request.args.get("filter", ""),
            sort=sort,
            is_descending=bool(sort) and flag_parameter(request, "descending"),
        )


def _json_page(wanted: _Wanted, page: slice, max_rows: int, of_runs: dict[str, Any]) -> bytes:
    whole = _whole_table(wanted)
    rows = _chosen_rows(whole, wanted)
    if len(shown := rows[page]) > max_rows:
        raise OptionError(f"limit must be at most {max_rows:,}. format=csv has no limit")
    with _turn_for(len(shown)):
        return encode_json(
            {
                "columns": [asdict(column) for column in whole.columns],
                "rows": [row for batch in in_batches(whole, shown) for row in batch],
                "empty": RESULTS.get("unknown", lambda: unknown_columns(whole), owner=whole),
                "total": len(rows),
                "unfiltered": len(whole),
                "notes": [note._asdict() for note in whole.note_details],
                **of_runs,
            }
        )


def _csv(wanted: _Wanted) -> Generator[bytes, None, None]:
    """It holds no turn between pieces, so a slow download keeps no view waiting."""
    whole = _whole_table(wanted)
    rows = _chosen_rows(whole, wanted)
    pieces = csv_pieces(whole, rows)
    while True:
        with _turn_for(len(rows)):
            piece = next(pieces, None)
        if piece is None:
            return
        yield piece.encode()


def _whole_table(wanted: _Wanted) -> Table:
    def build() -> Table:
        with taking_a_turn():
            return find_view(wanted.view, may_be_private=True).build(*wanted.runs)

    if wanted.version is None:
        return build()
    # Only the latest version is kept, since a run that is being indexed has hundreds.
    return RESULTS.get(("table", wanted.key), build, version=wanted.version)


def _chosen_rows(whole: Table, wanted: _Wanted) -> Rows:
    """Each order and each filter is worked out once, so that paging and typing repeat neither."""

    def once(find: Callable[..., Array], *arguments: Hashable) -> Array:
        def work() -> Array:
            with _turn_for(len(whole)):
                return find(whole, *arguments)

        return RESULTS.get((find, *arguments), work, owner=whole)

    order = once(row_order, wanted.sort, wanted.is_descending) if wanted.sort else None
    if not wanted.filter:
        return range(len(whole)) if order is None else order
    is_kept = once(rows_matching, wanted.filter)
    return np.flatnonzero(is_kept) if order is None else order[is_kept[order]]


def _turn_for(rows: int) -> AbstractContextManager[None]:
    """A few rows need not wait behind the views that are being built."""
    return taking_a_turn() if rows > _MAX_QUICK_ROWS else nullcontext()


def _stamps(paths: list[AnyPath]) -> tuple[tuple[AnyPath, Stamp], ...]:
    stamps = []
    for path in paths:
        with suppress(OSError):  # it has just gone
            stamps.append((path, Stamp.of(path.stat())))
    return tuple(stamps)


def row_count(request: Request, name: str, default: int) -> int:
    count = integer_parameter(request, name, default)
    if not 0 <= count <= _MAX_ROW_COUNT:
        raise OptionError(f"{name} must be from 0 to {_MAX_ROW_COUNT}")
    return count
