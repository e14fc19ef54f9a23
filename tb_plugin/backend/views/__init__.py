"""One module a view. Listing it here puts it in the tab, in `tbtrace report` and in Python."""

from collections.abc import Callable

from tb_plugin.backend.errors import OptionError
from tb_plugin.backend.views.run import Run
from tb_plugin.backend.views.summary import summary
from tb_plugin.backend.views.table import Table

VIEWS: dict[str, Callable[[Run], Table]] = {"summary": summary}


def find_view(name: str) -> Callable[[Run], Table]:
    if name not in VIEWS:
        raise OptionError(f"view must be one of {', '.join(VIEWS)}")
    return VIEWS[name]
