"""Operators by name, shape and stack."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
