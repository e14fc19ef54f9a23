"""Merges the nodes of a forest that have the same labels all the way from their roots."""

from typing import NamedTuple

import numpy as np

from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.forest import Forest
from tb_plugin.sampler.native import SWEEPS, load_extension


class Paths(NamedTuple):
    """Paths are numbered as they are first met, each after its parent."""

    of_node: Ints
    forest: Forest  # of paths
    label: Ints  # each path's last


def merge_paths(parent: Ints, label: Ints) -> Paths:
    """Costs O(nodes), in C where that is built. A parent may come before or after its child."""
    if native := load_extension(SWEEPS):
        columns = np.ascontiguousarray(parent, np.int32), np.ascontiguousarray(label, np.int32)
        path = np.frombuffer(native.number_paths(*columns), np.int32)
    else:
        path = np.array(_number_paths(parent.tolist(), label.tolist()), np.int32)
    example = np.empty(path.max(initial=NO_ROW) + 1, np.int32)
    example[path] = np.arange(len(path), dtype=np.int32)
    above = parent[example]
    return Paths(path, Forest(np.where(above == NO_ROW, NO_ROW, path[above])), label[example])


def _number_paths(parent: list[int], label: list[int]) -> list[int]:
    numbers: dict[tuple[int, int], int] = {}
    path = {NO_ROW: NO_ROW}
    for first in range(len(parent)):
        waiting, node = [], first
        while node not in path:
            waiting.append(node)
            node = parent[node]
        for node in reversed(waiting):
            path[node] = numbers.setdefault((path[parent[node]], label[node]), len(numbers))
    return [path[node] for node in range(len(parent))]
