"""The routes of the Execution trace view that give no table."""

from tb_plugin.backend.catalog import Catalog
from tb_plugin.frontend.http import Handler


def execution_trace_handlers(catalog: Catalog) -> dict[str, Handler]:
    return {}
