"""Gathers the stream of nodes into columns."""

import re
from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import orjson

from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.errors import FormatError
from tb_plugin.backend.model.notes import Note, warning
from tb_plugin.backend.model.trace import ArgsBlocks
from tb_plugin.backend.model.wording import format_count
from tb_plugin.backend.readers.args_block import block_of, compress_block
from tb_plugin.backend.readers.execution_trace import schemas
from tb_plugin.backend.readers.execution_trace.header import EtHeader, find_gpus, identify
from tb_plugin.backend.readers.execution_trace.model import EtColumns, EtFacts, Nodes, Tensors
from tb_plugin.backend.readers.execution_trace.stream import CHUNK_BYTES, NodeStream
from tb_plugin.backend.readers.source import open_source
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints, prefix_sums

_FRAME = re.compile(r"\[pytorch\|profiler\|execution_(?:graph|trace)\|(process|thread)\]")
_NODES_PER_BLOCK = 256
_MAX_LIFTS = 8
_NODE_FIELDS, _TENSOR_FIELDS = 9, 8


def read(
    path: AnyPath,
    on_progress: Callable[[float], None] = lambda fraction: None,
    chunk_bytes: int = CHUNK_BYTES,
) -> EtColumns:
    collector = _NodeCollector()
    with open_source(path) as source:
        stream = NodeStream(source, chunk_bytes)
        for number, (node, text) in enumerate(stream):
            try:
                collector.add(node, text)
            except (AttributeError, KeyError, OverflowError, TypeError):
                stream.unreadable += 1
            if not number % 8192:
                on_progress(source.fraction_read)
    strings, nodes, tensors, orphans = collector.finish()
    if not nodes.is_operator.any():
        raise FormatError(
            "none of the execution trace's nodes can be read"
            if stream.unreadable
            else "the execution trace has no operators. Was its observer started?"
        )
    metadata, closing = stream.header.metadata, stream.closing_metadata
    facts = EtFacts(
        **identify(EtHeader(closing | metadata, stream.header.rest))._asdict(),
        gpus=find_gpus(stream.header),
        metadata=metadata,
        closing_metadata=closing,
        warnings=list(_warnings(stream, nodes, orphans)),
    )
    return EtColumns(facts, strings, nodes, tensors, collector.texts())


class _NodeCollector:
    """Gathers nodes as rows of numbers, and their JSON texts as compressed blocks."""

    def __init__(self) -> None:
        self._strings: dict[str | bytes, int] = {}
        self._nodes, self._tensors = array("q"), array("q")
        self._pending: list[bytes] = []
        self._blocks: list[bytes] = []

    def add(self, node: schemas.Node, text: bytes) -> None:
        """Adds all of the node, or raises and adds none of it."""
        if node.get("cat") and "inclusive_dur" in node:
            raise FormatError("already linked, in Chakra's form. Use the original execution trace")
        attributes = node if schemas.is_flat(node) else schemas.attributes(node)
        inputs, outputs = schemas.arguments(node, "inputs"), schemas.arguments(node, "outputs")
        if type(node["name"]) is not str:
            raise TypeError
        strings, record = self._strings, len(self._nodes) // _NODE_FIELDS
        row = [
            node["id"],
            schemas.parent_id(node),
            strings.setdefault(node["name"], len(strings)),
            strings.setdefault(str(attributes.get("op_schema") or ""), len(strings)),
            strings.setdefault(orjson.dumps(inputs.shapes), len(strings)),
            strings.setdefault(orjson.dumps(inputs.types), len(strings)),
            attributes.get("rf_id", 0),
            attributes.get("seq_id", -1),
            attributes.get("tid", 0),
        ]
        tensors: list[int] = []
        for is_output, (values, _, types) in enumerate((inputs, outputs)):
            for argument, (value, kind) in enumerate(zip(values, types, strict=False)):
                if "Tensor(" in kind:
                    _find_tensors(value, (record, is_output, argument), tensors)
        checked_tensors = array("q", tensors)
        self._nodes.fromlist(row)
        self._tensors += checked_tensors
        self._pending.append(text)
        if len(self._pending) == _NODES_PER_BLOCK:
            self._close_block()

    def finish(self) -> tuple[list[str], Nodes, Tensors, int]:
        """Returns the strings, the nodes, the tensors, and how many nodes lack their parent."""
        strings = [text if isinstance(text, str) else text.decode() for text in self._strings]
        table = np.frombuffer(self._nodes, np.int64).reshape(-1, _NODE_FIELDS)
        record = np.argsort(table[:, 0], kind="stable").astype(np.int32)
        ids, parent_ids, *texts, rf_id, sequence, thread = (column[record] for column in table.T)
        name, schema, shapes, types = (column.astype(np.int32) for column in texts)
        frames = [frame[1] if (frame := _FRAME.fullmatch(text)) else "" for text in strings]
        is_operator = np.array([not frame for frame in frames], bool)[name]
        is_thread = np.array([frame == "thread" for frame in frames], bool)[name]
        parent = _find_parents(ids, parent_ids)
        orphans = np.flatnonzero(is_operator & (parent == NO_ROW))
        parent[orphans] = _thread_nodes(orphans, thread, is_thread)
        nodes = Nodes(
            ids, parent, is_operator, name, schema, shapes, types, rf_id, sequence, thread, record
        )
        return strings, nodes, self._tensors_by_row(record), len(orphans)

    def texts(self) -> ArgsBlocks:
        self._close_block()
        return ArgsBlocks(
            first_record=np.arange(len(self._blocks), dtype=np.int32) * _NODES_PER_BLOCK,
            offset=prefix_sums(np.array([len(block) for block in self._blocks], np.int64)),
            compressed=np.frombuffer(b"".join(self._blocks), np.uint8),
        )

    def _tensors_by_row(self, record: Ints) -> Tensors:
        table = np.frombuffer(self._tensors, np.int64).reshape(-1, _TENSOR_FIELDS)
        node = np.argsort(record).astype(np.int32)[table[:, 0]]
        order = np.argsort(node, kind="stable")
        is_output, argument, *rest = (column[order] for column in table.T[1:])
        return Tensors(node[order], is_output.astype(bool), argument.astype(np.int32), *rest)

    def _close_block(self) -> None:
        if self._pending:
            # The result keeps a buffer of the worst case's size, unless it is copied.
            block = compress_block(block_of(self._pending))
            self._blocks.append(bytes(memoryview(block)))
        self._pending = []


def _find_tensors(value: Any, place: tuple[int, int, int], found: list[int]) -> None:
    if type(value) is not list:
        return
    if len(value) == 6 and type(value[0]) is type(value[4]) is int and type(value[5]) is str:
        found += place
        found += value[:5]
    else:
        for item in value:
            _find_tensors(item, place, found)


def _find_parents(ids: Ints, parent_ids: Ints) -> Ints:
    """Only an earlier node can be a parent, which rules out cycles.

    An asynchronous call can name a later one, and then gets that one's earlier ancestor.
    """
    row, own = np.searchsorted(ids, parent_ids), np.arange(len(ids))
    parent = np.where(ids.take(row, mode="clip") == parent_ids, row, NO_ROW)
    for _ in range(_MAX_LIFTS):
        late = np.flatnonzero(parent > own)
        parent[late] = parent[parent[late]]
    return np.where(parent < own, parent, NO_ROW).astype(np.int32)


def _thread_nodes(rows: Ints, thread: Ints, is_thread: Bools) -> Ints:
    found = np.full(len(rows), NO_ROW)
    for node in np.flatnonzero(is_thread):
        found[(thread[rows] == thread[node]) & (rows > node)] = node
    return found


def _warnings(stream: NodeStream, nodes: Nodes, orphans: int) -> Iterator[Note]:
    if not stream.is_closed:
        yield warning(
            "et_not_closed",
            "The execution trace has no end: its observer was never unregistered, or the file is "
            "cut short. Operators that were still running are missing.",
        )
    duplicates = np.count_nonzero(np.diff(nodes.id) == 0)
    for code, count, text in (
        ("et_nodes_repaired", stream.repaired, "Invalid JSON was repaired in {}."),
        ("et_nodes_unreadable", stream.unreadable, "The figures lack {} that cannot be read."),
        ("et_parents_missing", orphans, "The thread stands in for the missing parent of {}."),
        ("et_duplicate_ids", duplicates, "The id of an earlier node is used again by {}."),
    ):
        if count:
            yield warning(code, text.format(format_count(int(count), "node")))
    if stream.trailing_bytes:
        yield warning("et_trailing_text", "Text after the execution trace's end was not read.")
