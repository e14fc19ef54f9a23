"""Two runs, ranks or steps compared."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
