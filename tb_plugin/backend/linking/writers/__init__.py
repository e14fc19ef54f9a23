"""A linked execution trace in the forms that other tools read. Each yields the file in pieces."""

from tb_plugin.backend.linking.writers.chakra import converter_warnings, write_chakra
from tb_plugin.backend.linking.writers.param import write_param

__all__ = ["converter_warnings", "write_chakra", "write_param"]
