"""Allocations and the memory curve."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
