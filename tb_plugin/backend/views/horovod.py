"""The tensors of a Horovod job."""

from tb_plugin.backend.views.view import View

VIEWS: dict[str, View] = {}
