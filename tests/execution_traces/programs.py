"""Writes a small program, with its tensors, as an execution trace and as a Kineto trace."""

import itertools
import json
from typing import NamedTuple

from tests.builder import kernel, launch, operator, write_trace


class Tensor(NamedTuple):
    id: int
    storage: int
    shape: tuple = (4,)
    type: str = "Tensor(float)"

    @property
    def value(self):
        return [self.id, self.storage, 0, self.shape[0] if self.storage else 0, 4, "cpu"]


class Call(NamedTuple):
    name: str
    reads: tuple = ()
    returns: tuple = ()
    host_us: int = 2  # of its own
    device_us: int = 0
    schema: str | None = None  # by default one that writes no argument
    inner: tuple = ()


def group(name, *inner, reads=()):
    return Call(name, reads, schema="", inner=inner)


def _node(id_, call, parent, rf_id):
    arguments = ", ".join(f"Tensor t{n}" for n in range(len(call.reads)))
    schema = f"{call.name}({arguments}) -> Tensor" if call.schema is None else call.schema
    node = {"name": call.name, "id": id_, "rf_id": rf_id, "parent": parent, "tid": min(1, id_ - 1)}
    for side, tensors in (("input", call.reads), ("output", call.returns)):
        node[f"{side}s"] = [tensor.value for tensor in tensors]
        node[f"{side}_shapes"] = [tensor.shape for tensor in tensors]
        node[f"{side}_types"] = [tensor.type for tensor in tensors]
    return node | {"op_schema": schema}


def write_et(path, calls, pid=100, first_rf_id=1):
    """The calls get the ids from 3 on, in the order they begin."""
    nodes, ids = [], itertools.count(3)

    def add(call, parent):
        id_ = next(ids)
        for inner in call.inner:
            add(inner, id_)
        nodes.append(_node(id_, call, parent, first_rf_id + id_ - 3))

    for call in calls:
        add(call, 2)
    for id_, frame in ((2, "thread"), (1, "process")):
        nodes.append(_node(id_, group(f"[pytorch|profiler|execution_graph|{frame}]"), 1, 0))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schema": "1.0.1", "pid": pid, "nodes": nodes, "finish_ts": 1}))
    return path


def write_kineto(path, calls, pid=100, first_rf_id=1, **metadata):
    events, ids, place = [], itertools.count(first_rf_id), {"pid": pid, "tid": pid}

    def add(call, start_us):
        id_, end_us = next(ids), start_us + call.host_us
        events.append(event := operator(call.name, start_us, 0, place))
        if call.device_us:
            events.append(launch(start_us + 0.5, 1, id_, place))
            events.append(
                kernel(f"kernel of {call.name}", 10**4 * id_, call.device_us, correlation=id_)
            )
        for inner in call.inner:
            end_us = add(inner, end_us)
        event.update(dur=end_us - start_us, args={"Record function id": id_})
        return end_us

    now_us = 1000
    for call in calls:
        now_us = add(call, now_us) + 1
    return write_trace(path, events, **metadata)


def write_both(folder, calls):
    write_et(folder / "host.json", calls)
    write_kineto(folder / "timed.json", calls)
    return folder


X, LEFT, RIGHT, SUM = (Tensor(n, 10 + n, (2 * n,)) for n in (1, 2, 3, 4))
# Node ids 3 to 8. By host time the path goes left, and by device time right.
DIAMOND = [
    group(
        "ProfilerStep#7",
        Call("aten::load", (), (X,), 10, 1),
        Call("aten::left", (X,), (LEFT,), 40, 5, inner=(Call("aten::empty", (), (LEFT,), 10),)),
        Call("aten::right", (X,), (RIGHT,), 20, 300),
        Call("aten::join", (LEFT, RIGHT), (SUM,), 30, 4),
    )
]
