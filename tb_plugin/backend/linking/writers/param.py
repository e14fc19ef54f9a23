"""param's form: the ET as it is, with `dur` on each linked node."""

import json
from collections.abc import Iterator

import numpy as np

from tb_plugin.backend.analysis.columns import UNKNOWN
from tb_plugin.backend.linking.result import Linked
from tb_plugin.backend.linking.writers.document import document, in_pieces, microseconds
from tb_plugin.sampler.arrays import Ints


def write_param(linked: Linked) -> Iterator[bytes]:
    et = linked.et

    def nodes(rows: Ints) -> list[bytes]:
        durations_ns = linked.links.host_total_ns[rows].tolist()
        return list(map(_with_duration, et.texts_of(rows), durations_ns))

    in_file_order = in_pieces(np.argsort(et.nodes.record))
    return document(et.facts.metadata, map(nodes, in_file_order), et.facts.closing_metadata)


def _with_duration(text: bytes, duration_ns: int) -> bytes:
    """The node's own text is kept, so that no number in it is respelt."""
    if b'"dur"' in text and "dur" in (node := json.loads(text)):  # it was linked before
        del node["dur"]
        text = json.dumps(node).encode()
    if duration_ns == UNKNOWN:
        return text
    body = text[:-1].rstrip()
    return b'%s, "dur": %r%s' % (body, microseconds(duration_ns), text[len(body) :])
