"""The `nn.Module` tree and flame graphs."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
