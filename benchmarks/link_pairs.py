"""A synthetic execution trace of any size, and two Kineto traces to link it to.

It is one iteration of a deep model with no annotation round its layers, so most operators are
siblings in a few very long, repetitive lists. That is the hard case for an alignment.
"""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import orjson

DAMAGED_SHARE = 0.05
_PID = 4242


class Call(NamedTuple):
    name: str
    children: tuple["Call", ...] = ()

    @property
    def size(self) -> int:
        return 1 + sum(child.size for child in self.children)


class Pair(NamedTuple):
    et: Path
    with_ids: Path
    damaged: Path  # no ids, and a share of the subtrees deleted and as many inserted


def _aten(name: str, *children: Call) -> Call:
    return Call(f"aten::{name}", children)


def _backward(name: str, *children: Call) -> Call:
    return Call(f"autograd::engine::evaluate_function: {name}", (Call(name, children),))


_T = _aten("t", _aten("transpose", _aten("as_strided")))
_TO = _aten("to", _aten("_to_copy", _aten("empty_strided"), _aten("copy_")))
_LINEAR = _aten("linear", _T, _aten("addmm", _aten("expand", _aten("as_strided")), _aten("copy_")))
_NORM = _aten("layer_norm", _aten("native_layer_norm", _aten("empty"), _aten("view")))
_FORWARD = (_NORM, _LINEAR, _aten("softmax", _aten("_softmax")), _aten("bmm"), _LINEAR)
_FORWARD_REST = (_aten("gelu"), _aten("dropout", _aten("bernoulli_")), _aten("add"))
_BACKWARD = (
    _backward("AddBackward0"),
    _backward("GeluBackward0", _aten("gelu_backward")),
    _backward("AddmmBackward0", _T, _aten("mm"), _T, _aten("mm")),
    _backward("SoftmaxBackward0", _aten("_softmax_backward_data")),
    _backward("torch::autograd::AccumulateGrad", _aten("detach", Call("detach"))),
)
_UPDATE = (
    *(_aten("add_", _TO), _aten("lerp_"), _aten("mul_", _TO), _aten("addcmul_")),
    *(_aten("item", _aten("_local_scalar_dense")), _aten("sqrt"), _aten("div"), _aten("addcdiv_")),
)
_LAYER = (*_FORWARD, *_FORWARD_REST, *_BACKWARD, *_UPDATE)


def write_pair(folder: Path, nodes: int, seed: int = 1) -> Pair:
    layers = max(1, round(nodes / sum(call.size for call in _LAYER)))
    stretches = [
        (1, (_aten("embedding"), *(_FORWARD + _FORWARD_REST) * layers, _aten("nll_loss"))),
        (2, (_backward("NllLossBackward0"), *_BACKWARD * layers)),
        (1, (Call("Optimizer.step#Adam.step", _UPDATE * layers),)),
    ]
    pair = Pair(*(folder / f"{nodes}-{name}.json" for name in Pair._fields))
    _write(pair.et, f'"schema": "1.1.1-chakra.0.0.4", "pid": {_PID}, "nodes"', _nodes(stretches))
    opening = '"synthetic": {"generator": "link_pairs"}, "traceEvents"'
    _write(pair.with_ids, opening, _events(stretches, has_ids=True))
    chance = random.Random(seed)
    damaged = [(thread, _damaged(calls, chance)) for thread, calls in stretches]
    _write(pair.damaged, opening, _events(damaged, has_ids=False))
    return pair


def _damaged(calls: tuple[Call, ...], chance: random.Random) -> tuple[Call, ...]:
    kept = []
    for call in calls:
        if chance.random() < DAMAGED_SHARE:
            kept.append(chance.choice(_LAYER))
        if chance.random() >= DAMAGED_SHARE or call.name.startswith("Optimizer"):
            kept.append(Call(call.name, _damaged(call.children, chance)))
    return tuple(kept)


def _write(path: Path, opening: str, items: Iterator[str]) -> None:
    with path.open("w") as file:
        file.write(f"{{{opening}: [\n{next(items)}")
        file.writelines(f",\n{item}" for item in items)
        file.write('\n], "finish_ts": 0}')


def _nodes(stretches: list[tuple[int, tuple[Call, ...]]]) -> Iterator[str]:
    """Node ids are `rf_id` + 3, since the process and the two threads come first."""
    rf_ids = itertools.count(1)

    def nodes(call: Call, parent: int, thread: int) -> Iterator[str]:
        rf_id = next(rf_ids)
        for child in call.children:
            yield from nodes(child, rf_id + 3, thread)
        yield _node(rf_id + 3, call.name, parent, rf_id, thread)

    for thread in (1, 2):
        yield _node(thread + 1, "[pytorch|profiler|execution_trace|thread]", 1, 0, thread)
    for thread, calls in stretches:
        for call in calls:
            yield from nodes(call, thread + 1, thread)
    yield _node(1, "[pytorch|profiler|execution_trace|process]", 1, 0, 0)


def _node(node_id: int, name: str, parent: int, rf_id: int, thread: int) -> str:
    def tensors(*ids: int) -> dict[str, list[object]]:
        return {
            "values": [[each, each, 0, 4096, 4, "cuda:0"] for each in ids],
            "shapes": [[64, 64]] * len(ids),
            "types": ["Tensor(float)"] * len(ids),
            "strides": [[64, 1]] * len(ids),
        }

    numbers = {"rf_id": rf_id, "fw_parent": 0, "seq_id": -1, "scope": 0, "tid": thread, "fw_tid": 0}
    texts = {"op_schema": f"{name}(Tensor self, Tensor other) -> Tensor", "kernel_backend": ""}
    texts |= {"kernel_file": "", "tensor_range": ""}
    attributes: list[dict[str, object]] = [
        {"name": key, "type": "int64", "value": value} for key, value in numbers.items()
    ]
    attributes += [{"name": key, "type": "string", "value": text} for key, text in texts.items()]
    sides = {"inputs": tensors(node_id - 1, parent), "outputs": tensors(node_id)}
    node = {"id": node_id, "name": name, "ctrl_deps": parent, **sides, "attrs": attributes}
    return orjson.dumps(node).decode()


def _events(stretches: list[tuple[int, tuple[Call, ...]]], has_ids: bool) -> Iterator[str]:
    rf_ids, clock_us = itertools.count(1), itertools.count(1000)

    def events(call: Call, thread: int) -> Iterator[str]:
        rf_id, start_us = next(rf_ids), next(clock_us)
        for child in call.children:
            yield from events(child, thread)
        yield (
            f'{{"ph": "X", "cat": "cpu_op", "name": "{call.name}", "pid": {_PID}, "tid": {thread}, '
            f'"ts": {start_us}, "dur": {next(clock_us) - start_us}, '
            f'"args": {{"External id": {rf_id}, "Record function id": {rf_id * has_ids}}}}}'
        )

    for thread, calls in stretches:
        for call in calls:
            yield from events(call, thread)
