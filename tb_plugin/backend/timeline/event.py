"""Everything known of one event."""

import json
from typing import Any

import numpy as np

from tb_plugin.backend.errors import OptionError
from tb_plugin.backend.model import Kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.labels import label_events
from tb_plugin.backend.timeline.tracks import locate
from tb_plugin.sampler.arrays import NO_ROW, Ints

MOST_LAUNCHED = 100  # one graph launch can start thousands of kernels


def describe_event(trace: StoredTrace, row: int) -> dict[str, Any]:
    """docs/api.md describes the result."""
    events, flows = trace.events, trace.flows
    if not 0 <= row < len(events.kind):
        raise OptionError(f"id must be from 0 to {len(events.kind) - 1}")

    def linked(column: Ints) -> dict[str, Any] | None:
        return None if column[row] == NO_ROW else _outline(trace, int(column[row]))

    def outlines(rows: Ints) -> list[dict[str, Any]]:
        in_time_order = rows[np.argsort(events.start_ns[rows], kind="stable")]
        return [_outline(trace, other) for other in in_time_order[:MOST_LAUNCHED].tolist()]

    can_launch = events.kind[row] == Kind.RUNTIME_CALL
    launched = np.flatnonzero(events.launch == row) if can_launch else np.empty(0, np.int64)
    args, raw_args = _parse_args(trace.args_texts(row))
    return {
        **_outline(trace, row),
        "category": trace.string(int(events.category[row])),
        "args": args,
        "raw_args": raw_args,
        "parent": linked(events.parent),
        "launch": linked(events.launch),
        "launched": outlines(launched),
        "launched_count": len(launched),
        "flows_in": outlines(flows.source[flows.target == row]),
        "flows_out": outlines(flows.target[flows.source == row]),
    }


def _outline(trace: StoredTrace, row: int) -> dict[str, Any]:
    [(name, kind)], _ = label_events(trace, np.array([row]))
    track, lane = locate(trace, row)
    return {
        "id": row,
        "name": name,
        "kind": kind,
        "track": track,
        "lane": lane,
        "start_ns": int(trace.events.start_ns[row]),
        "duration_ns": int(trace.events.duration_ns[row]),
    }


def _parse_args(texts: list[str]) -> tuple[dict[str, Any], str | None]:
    """The args that are a JSON object, and the text of any that are not."""
    args, unreadable = {}, []
    for text in texts:
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError):
            parsed = text
        if isinstance(parsed, dict):
            args.update(parsed)
        elif parsed is not None:
            unreadable.append(text)
    return args, "\n".join(unreadable) or None
