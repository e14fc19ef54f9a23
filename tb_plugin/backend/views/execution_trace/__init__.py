"""Execution traces with their measured durations."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
