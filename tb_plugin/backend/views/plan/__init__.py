"""TorchRec's sharding plans."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
