"""The page's files. They are listed at the start, so no request can name any other file."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from werkzeug import Request, Response

from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.store.memory_cache import FILE_FACTS
from tb_plugin.frontend.bundle import join_modules, join_sheets
from tb_plugin.frontend.http import Handler, text_parameter

ENTRY_ROUTE = "/static/joined.js"
_TYPES = {".js": "text/javascript", ".css": "text/css"}


def static_handlers() -> dict[str, Handler]:
    package = Path(__file__).parents[2]
    # Installed, the folder is inside the package. In a checkout it is beside it.
    folder = (
        package / "fe_static" if (package / "fe_static").is_dir() else package.parent / "fe_static"
    )
    files = {
        path.relative_to(folder).as_posix(): path
        for path in folder.rglob("*")
        if path.suffix in _TYPES
    }
    return {
        **{f"/static/{name}": partial(_serve, path) for name, path in files.items()},
        ENTRY_ROUTE: partial(_serve_modules, folder, list(files.values())),
        "/static/joined.css": partial(
            _serve_sheets, folder, {n for n in files if n.endswith(".css")}
        ),
    }


def _serve(path: Path, _: Request) -> Response:
    return Response(path.read_bytes(), mimetype=_TYPES[path.suffix])


def _serve_modules(folder: Path, files: list[Path], _: Request) -> Response:
    """They are joined again only after an edit."""
    dates_ns = []
    for path in files:
        with suppress(FileNotFoundError):
            dates_ns.append(path.stat().st_mtime_ns)
    joined = FILE_FACTS.get(
        ("page", folder), lambda: join_modules(folder, "main.js").encode(), version=tuple(dates_ns)
    )
    return Response(joined, mimetype=_TYPES[".js"])


def _serve_sheets(folder: Path, known: set[str], request: Request) -> Response:
    names = list(dict.fromkeys(text_parameter(request, "sheets").split(",")))
    if not known.issuperset(names):
        raise OptionError("sheets must be a comma-separated list of the page's style sheets")
    return Response(join_sheets(folder, names), mimetype=_TYPES[".css"])
