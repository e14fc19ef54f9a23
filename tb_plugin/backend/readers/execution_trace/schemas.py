"""The two layouts of a node. They are told apart by their keys, since versions overlap."""

from typing import Any

from tb_plugin.backend.readers.execution_trace.model import Arguments, NodeDetails

Node = dict[str, Any]

_NOT_ATTRIBUTES = frozenset(
    ("id", "name", "parent", "inputs", "input_shapes", "input_types")
) | frozenset(("outputs", "output_shapes", "output_types"))


def is_flat(node: Node) -> bool:
    """Whether the node has the layout of schema 1.0.1."""
    return "attrs" not in node


def parent_id(node: Node) -> Any:
    return node["ctrl_deps"] if "ctrl_deps" in node else node["parent"]


def attributes(node: Node) -> dict[str, Any]:
    if is_flat(node):
        return {key: value for key, value in node.items() if key not in _NOT_ATTRIBUTES}
    return {attribute["name"]: attribute.get("value") for attribute in node["attrs"]}


def arguments(node: Node, side: str) -> Arguments:
    """`side` is "inputs" or "outputs"."""
    found = node.get(side) or []
    if isinstance(found, dict):
        return Arguments(found.get("values", []), found.get("shapes", []), found.get("types", []))
    prefix = side[:-1]
    return Arguments(found, node.get(f"{prefix}_shapes", []), node.get(f"{prefix}_types", []))


def details(node: Node) -> NodeDetails:
    return NodeDetails(arguments(node, "inputs"), arguments(node, "outputs"), attributes(node))
