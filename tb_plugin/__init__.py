"""The Profiler tab for TensorBoard. The names here are the whole Python API; see docs/api.md."""

TYPE_CHECKING = False  # `tbtrace` cannot catch a Ctrl-C that comes while this imports anything
if TYPE_CHECKING:
    from typing import Any

    from tb_plugin import record
    from tb_plugin._api import (
        Column,
        Table,
        Trace,
        TraceError,
        dependency_graph,
        open_trace,
        report,
    )
    from tb_plugin._sql import sql

__all__ = [
    "Column",
    "Table",
    "Trace",
    "TraceError",
    "dependency_graph",
    "open_trace",
    "record",
    "report",
    "sql",
]


def __getattr__(name: str) -> "Any":
    # TensorBoard imports this package as it starts, and an import error here would stop it.
    import importlib

    if name == "record":
        return importlib.import_module("tb_plugin.record")
    if name == "sql":
        return importlib.import_module("tb_plugin._sql").sql
    if name in __all__:
        return getattr(importlib.import_module("tb_plugin._api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
