"""Kernels by name and by launch."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
