"""The `table` route: any view of a run, sorted, and paged or as CSV."""

from dataclasses import asdict

from werkzeug import Request, Response

from tb_plugin.backend.catalog import Catalog
from tb_plugin.backend.discovery import find_benchmarks, printable
from tb_plugin.backend.errors import OptionError
from tb_plugin.backend.views import find_view
from tb_plugin.backend.views.run import Run, RunTrace
from tb_plugin.frontend.http import (
    NotFoundError,
    flag_parameter,
    integer_parameter,
    json_reply,
    text_parameter,
)


def serve_table(catalog: Catalog, request: Request) -> Response:
    view = find_view(name := text_parameter(request, "view"))
    if (output_format := request.args.get("format", "json")) not in ("json", "csv"):
        raise OptionError("format must be json or csv")
    if (entries := catalog.runs().get(text_parameter(request, "run"))) is None:
        raise NotFoundError("run is not the name of any run in the logdir")
    folder = entries[0].file.path.parent
    # As the files are now: a changed one must go to an indexer, and not be indexed here.
    entries = [catalog.entry(entry.id) or entry for entry in entries]
    catalog.index_in_background(entries)
    statuses = [catalog.status(entry) for entry in entries]
    traces = [
        RunTrace(printable(entry.file.path.name), entry.file.path, entry.facts, catalog.cache)
        for entry, status in zip(entries, statuses, strict=True)
        if status.state == "ready" and entry.facts
    ]
    table = view.build(Run(traces, lambda: find_benchmarks(folder)))
    if column := request.args.get("sort"):
        table = table.sorted_by(column, descending=flag_parameter(request, "descending"))
    if output_format == "csv":
        disposition = {"Content-Disposition": f"attachment; filename={name}.csv"}
        return Response(table.to_csv(), headers=disposition, mimetype="text/csv")
    offset, limit = _row_count(request, "offset", 0), _row_count(request, "limit", len(table))
    errors = [status.error for status in statuses if status.error]
    return json_reply(
        {
            "columns": [asdict(column) for column in table.columns],
            "rows": list(table.page(offset, limit)),
            "empty": [c.name for c in table.columns if all(v is None for v in table[c.name])],
            "total": len(table),
            "notes": table.notes,
            "errors": errors,
            "pending": len(entries) - len(traces) - len(errors),
        }
    )


def _row_count(request: Request, name: str, default: int) -> int:
    count = integer_parameter(request, name) if name in request.args else default
    if not 0 <= count < 2**31:
        raise OptionError(f"{name} must be from 0 to {2**31 - 1}")
    return count
