"""The plugin as TensorBoard sees it."""

import os
import re
import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tensorboard.plugins import base_plugin
from werkzeug import Request, Response

from tb_plugin.backend.files.location import AnyPath, locate
from tb_plugin.backend.files.remote.path import RemotePath
from tb_plugin.backend.indexing.catalog import Catalog, CatalogEntry, Logdir
from tb_plugin.backend.indexing.view_process import ViewProcess
from tb_plugin.backend.model.errors import without_secrets
from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.store.mapped import survive_cuts
from tb_plugin.frontend.http import Application, Handler, application
from tb_plugin.frontend.requested_run import Pacer
from tb_plugin.frontend.routes.activity import serve_activity
from tb_plugin.frontend.routes.execution_trace import ExecutionTraceRoutes
from tb_plugin.frontend.routes.runs import prepare_runs, scan_failures, serve_runs
from tb_plugin.frontend.routes.sql import sql_handlers
from tb_plugin.frontend.routes.static import ENTRY_ROUTE, static_handlers
from tb_plugin.frontend.routes.tables import TableRoute
from tb_plugin.frontend.routes.timeline import timeline_handlers
from tb_plugin.sampler.blocks import usable_cores

_FIRST_SCAN_WAIT_S = 5.0
_NAMED = re.compile(r"(?P<name>[^:/][^:]*):(?P<path>(?!//|\\|:).+)")


class ProfilerPlugin(base_plugin.TBPlugin):  # type: ignore[misc]
    """The Profiler tab: one catalog of the logdirs, and the routes that serve it."""

    plugin_name = "profiler"

    def __init__(self, context: Any) -> None:
        def flag(name: str) -> Any:
            return getattr(context.flags, name, None)

        logdirs = [
            Logdir(_absolute(locate(text)), name)
            for name, text in _parse_logdirs(context.logdir, flag("logdir_spec"))
        ]
        max_indexers = flag("profiler_max_indexers") or min(4, max(2, usable_cores() // 4))
        survive_cuts()
        self._catalog = Catalog(logdirs, Cache(flag("profiler_cache_dir")), max_indexers)
        self._views = ViewProcess(self._catalog.wait_for_index)
        self._handlers = self._list_handlers()

    def warm_up(self) -> None:
        """In the background, does what the tab's first requests would wait for.

        It starts the subprocesses, finds the jobs of the indexed runs, and opens the index that the
        tab shows first. Nothing is indexed until the tab is opened.
        """

        def start() -> None:
            self._catalog.refresh(wait_s=_FIRST_SCAN_WAIT_S)
            entries = [entry for run in self._catalog.runs().values() for entry in run]
            if not all(self._catalog.cache.has(entry.key) for entry in entries):
                self._catalog.start_an_indexer()
            if entries:
                self._views.start()
                self._rehearse(ENTRY_ROUTE)
                prepare_runs(self._catalog, self._views)
            if (first := self._first_trace()) and self._catalog.status(first).state == "ready":
                self._rehearse("/tracks", trace=first.id, with_counters=1)
                self._rehearse("/contents", run=first.run, trace=first.id)

        threading.Thread(target=start, daemon=True).start()

    def is_active(self) -> bool:
        self._catalog.refresh()
        # TensorBoard shows no tab until this returns, so a slow scan gets the benefit of the doubt.
        return not self._catalog.has_scanned or bool(
            self._catalog.runs() or scan_failures(self._catalog)
        )

    def get_plugin_apps(self) -> dict[str, Application]:
        handlers = self._handlers | {ENTRY_ROUTE: self._serve_entry}
        return {route: application(handler) for route, handler in handlers.items()}

    def frontend_metadata(self) -> Any:
        return base_plugin.FrontendMetadata(es_module_path=ENTRY_ROUTE, tab_name="Profiler")

    def _list_handlers(self) -> dict[str, Handler]:
        catalog, views = self._catalog, self._views
        execution_traces, pacer = ExecutionTraceRoutes(catalog), Pacer(views.cpu_time_s)
        return {
            "/runs": partial(serve_runs, catalog, views),
            "/activity": partial(serve_activity, views),
            "/table": TableRoute(catalog, views, execution_traces.preparers(), pacer).serve,
            **timeline_handlers(catalog, views, pacer),
            **execution_traces.handlers(),
            **sql_handlers(catalog),
            **static_handlers(),
        }

    def _serve_entry(self, request: Request) -> Response:
        """The first sign that someone has opened the tab, so indexing starts here."""
        if first := self._first_trace():
            self._catalog.index_in_background([first])
        return self._handlers[ENTRY_ROUTE](request)

    def _first_trace(self) -> CatalogEntry | None:
        """The one that the tab is likely to show, if its URL names none."""
        return next((run[0] for run in self._catalog.runs().values() if run), None)

    def _rehearse(self, route: str, **parameters: object) -> None:
        """Answers a request for nobody, which leaves what it needs in memory."""
        with suppress(Exception):  # the tab's own request will report it
            self._handlers[route](Request.from_values(query_string=parameters))


def _absolute(path: AnyPath) -> AnyPath:
    """Symlinks are not resolved, so that one can be pointed elsewhere later."""
    return path if isinstance(path, RemotePath) else Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def _parse_logdirs(logdir: str | None, spec: str | None) -> list[tuple[str | None, str]]:
    """`--logdir_spec` is a comma-separated list of PATH or NAME:PATH."""
    if logdir:
        return [(None, logdir)]
    parts = [part for part in (spec or "").split(",") if part]
    logdirs: list[tuple[str | None, str]] = []
    uses = Counter[str]()
    for part in parts:
        named = _NAMED.fullmatch(part)
        # No two folders may share a name, or one's traces would hide the other's.
        name = named["name"] if named else without_secrets(part).rstrip("/")
        uses[name] += 1
        unique = name if uses[name] == 1 else f"{name} ({uses[name]})"
        path = named["path"] if named else part
        logdirs.append((unique if named or len(parts) > 1 else None, path))
    return logdirs
