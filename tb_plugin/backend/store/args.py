"""Reads events' args back from their compressed blocks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import zstandard

from tb_plugin.backend.model.args import ABSENT, Arg, Coded, PickedArgs
from tb_plugin.backend.model.trace import ArgsBlocks
from tb_plugin.backend.readers.args_block import SCANNER_EXTENSION, texts_of
from tb_plugin.backend.readers.chrome.loose import salvage_args
from tb_plugin.backend.store.container import DamagedIndexError
from tb_plugin.sampler.arrays import Ints
from tb_plugin.sampler.blocks import fill_blocks, map_ahead
from tb_plugin.sampler.native import load_extension
from tb_plugin.sampler.ordering import partition
from tb_plugin.sampler.segments import count_edges


def read_texts(blocks: ArgsBlocks, records: Ints) -> list[bytes]:
    """The text of each record's args. Each block is decompressed once."""
    texts = [b""] * len(records)

    def read(work: tuple[int, Ints, Ints]) -> tuple[Ints, list[bytes]]:
        block, positions, within = work
        return positions, texts_of(inflate_block(blocks, block), within)

    for positions, found in map_ahead(read, list(records_by_block(blocks, records))):
        for position, text in zip(positions.tolist(), found, strict=True):
            texts[position] = text
    return texts


def parse_args(text: bytes) -> dict[str, Any]:
    """The args as a dict. Of text that is not valid JSON, the keys that can still be read."""
    try:
        args = orjson.loads(text or b"{}")
    except orjson.JSONDecodeError:
        args = {}
        for key, value in salvage_args(text).items():
            with suppress(orjson.JSONDecodeError):  # such as NaN
                args[key] = orjson.loads(value)
    return args if isinstance(args, dict) else {}


def pick_args(blocks: ArgsBlocks, records: Ints, args: Sequence[Arg]) -> PickedArgs:
    """Equals `parse_args` of each record, but the scanner does the work, on all cores."""
    columns: list[Ints] = [
        np.zeros(len(records), np.int64 if arg.is_integer else np.int32) for arg in args
    ]
    values = _Values()

    def pick(work: tuple[int, Ints]) -> tuple[Ints, list[tuple[Ints, Ints]], list[str]]:
        """Fills the columns of integers. The others are coded in turn, so that codes repeat."""
        block, positions = work[0], work[1].astype(np.intp)
        within = records.take(positions) - int(blocks.first_record[block])
        picked, texts = _pick_from(inflate_block(blocks, block), within, args)
        coded = []
        for arg, column, found in zip(args, columns, picked.T, strict=True):
            if arg.is_integer:
                column[positions] = found
            elif texts:
                coded.append((column, np.maximum(found, -1)))
        return positions, coded, texts

    for positions, coded, texts in map_ahead(pick, _positions_by_block(blocks, records)):
        codes = np.array([*map(values.__getitem__, texts), 0], np.int32)
        for column, found in coded:
            column[positions] = codes.take(found)
    by_arg = list(zip(args, columns, strict=True))
    return PickedArgs(
        {arg: column for arg, column in by_arg if arg.is_integer},
        {arg: Coded(column, values.distinct) for arg, column in by_arg if not arg.is_integer},
    )


class _Values(dict[str | bytes, int]):
    """Numbers the distinct JSON values, however they are spaced. Look one up by its text."""

    def __init__(self) -> None:
        super().__init__({b"null": 0})
        self.distinct: list[Any] = [None]

    def __missing__(self, text: str) -> int:
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError:  # a number beyond any double
            value = None
        code = self[text] = self.setdefault(orjson.dumps(value), len(self.distinct))
        if code == len(self.distinct):
            self.distinct.append(value)
        return code


def _pick_from(block: bytes, within: Ints, args: Sequence[Arg]) -> tuple[Ints, list[str]]:
    """A row for each record, of integers and of positions in the list of JSON texts."""
    if native := load_extension(SCANNER_EXTENSION):
        keys = [(key, at, not arg.is_integer) for at, arg in enumerate(args) for key in arg.keys]
        scanner = native.Scanner(block, tuple(keys))
        picked = np.frombuffer(scanner.pick(within.astype(np.int32).tobytes()), np.int64)
        picked, texts = picked.reshape(len(within), -1), scanner.finish()[-1]
    else:
        picked, texts = np.zeros((len(within), 1 + len(args)), np.int64), []

    def cell(arg: Arg, parsed: dict[str, Any]) -> int:
        value = next((parsed[key] for key in reversed(arg.keys) if key in parsed), None)
        if arg.is_integer:
            return value if type(value) is int and ABSENT < value < -ABSENT else ABSENT
        try:
            texts.append(orjson.dumps(value).decode())
        except orjson.JSONEncodeError:  # nested too deeply to mean anything
            texts.append("null")
        return len(texts) - 1

    if len(left := np.flatnonzero(picked[:, 0] == 0)):
        left = left[np.argsort(within[left], kind="stable")]
        rows = map(parse_args, texts_of(block, within[left]))
        picked[left, 1:] = [[cell(arg, parsed) for arg in args] for parsed in rows]
    return picked[:, 1:], texts


def records_by_block(blocks: ArgsBlocks, records: Ints) -> Iterator[tuple[int, Ints, Ints]]:
    """Each block that holds some, their positions in `records`, and their ascending ones in it."""
    for block, positions in _positions_by_block(blocks, records):
        within = records.take(positions) - int(blocks.first_record[block])
        order = np.argsort(within, kind="stable")
        yield block, positions[order], within[order]


def _positions_by_block(blocks: ArgsBlocks, records: Ints) -> list[tuple[int, Ints]]:
    edges = blocks.first_record[1:].astype(np.int64)
    block = fill_blocks(
        lambda part: count_edges(edges, records[part].astype(np.int64)), len(records), np.int32
    )
    order, offsets = partition(block)
    used = np.flatnonzero(np.diff(offsets)).tolist()
    return [(each, order[offsets[each] : offsets[each + 1]]) for each in used]


def inflate_block(blocks: ArgsBlocks, block: int) -> bytes:
    start, end = blocks.offset[block : block + 2]
    try:
        return zstandard.decompress(blocks.compressed[start:end].tobytes())
    except zstandard.ZstdError as error:
        raise DamagedIndexError from error
