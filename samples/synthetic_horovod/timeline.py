"""Writes the job as Horovod's timeline does since 0.20.1, with its response cache turned off."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synthetic_horovod.job import CYCLE_US, START_EPOCH_US, Job

Event = dict[str, Any]


def write_timeline(job: Job, path: Path) -> None:
    anchor = {"start_time_since_epoch_in_micros": START_EPOCH_US}
    events: list[Event] = [
        {"name": "process_name", "ph": "M", "pid": 0, "args": anchor},
        {"name": "synthetic", "ph": "M", "pid": 0, "args": {"by": "samples/generate_horovod.py"}},
    ]
    pids: dict[str, int] = {}
    for tensor, event in sorted(_events(job), key=lambda pair: pair[1]["ts"]):
        if tensor and tensor not in pids:
            pid = pids[tensor] = len(pids) + 1
            events.append({"name": "process_name", "ph": "M", "pid": pid, "args": {"name": tensor}})
        events.append(event | {"pid": pids[tensor]} if tensor else event)
    text = "[\n" + ",".join(map(json.dumps, events)) + "]"
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def _events(job: Job) -> Iterator[tuple[str | None, Event]]:
    for time_us in range(0, job.steps[-1].end_us, CYCLE_US):
        yield None, {"ph": "i", "name": "CYCLE_START", "ts": time_us, "s": "g"}
    for fusion in job.fusions:
        for negotiation in fusion.negotiations:
            (name, shape), seen_us = negotiation.tensor, negotiation.seen_us
            yield name, {"ph": "B", "name": "NEGOTIATE_ALLREDUCE", "ts": min(seen_us)}
            for rank, time_us in enumerate(seen_us):
                yield name, {"ph": "X", "name": str(rank), "ts": time_us, "dur": 0}
            yield name, {"ph": "E", "ts": negotiation.end_us}
            yield name, {"ph": "B", "name": "ALLREDUCE", "ts": fusion.start_us}
            for activity in fusion.activities:
                yield name, {"ph": "B", "name": activity.name, "ts": activity.start_us}
                yield name, {"ph": "E", "ts": activity.end_us}
            output = {"dtype": "float32", "shape": str(list(shape))}
            yield name, {"ph": "E", "ts": fusion.activities[-1].end_us + 1, "args": output}
