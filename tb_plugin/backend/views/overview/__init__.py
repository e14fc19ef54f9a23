"""The first screen: devices, steps, idle time and findings."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
