"""Many events' args as valid JSON texts, without a Python object for each."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import orjson

from tb_plugin.backend.model.arrow import ArrowArray, TextPool
from tb_plugin.backend.readers.args_block import SCANNER_EXTENSION, expand
from tb_plugin.backend.store.args import (
    inflate_block,
    parse_args,
    records_by_block,
)
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Bools, Ints, prefix_sums
from tb_plugin.sampler.native import load_extension

_NO_ARGS = b"{}"


def args_by_block(trace: StoredTrace, rows: Ints) -> Iterator[tuple[Ints, ArrowArray]]:
    """The rows in the file's order, one compressed block at a time, each with its args.

    Text that is valid stays as the file has it. Of other text, the keys that can be read are kept.
    A slice that is written as a begin and an end has the args of both.
    """
    records = trace.events.record[rows]
    is_closed = np.isin(records, trace.closers.record)
    for number, positions, within in records_by_block(trace.args, records):
        block = inflate_block(trace.args, number)
        texts = expand(block, within)
        ends = np.flatnonzero(np.frombuffer(texts, np.uint8) == 0)
        lengths = np.diff(ends, prepend=-1) - 1
        odd = np.flatnonzero(is_closed[positions] | ~_are_valid(block, within))
        added = [_NO_ARGS, *map(_merge, trace.args_texts(rows[positions[odd]]))]
        offsets = prefix_sums(np.append(lengths, [len(text) for text in added]))
        pool = TextPool(b"".join([texts.replace(b"\0", b""), *added]), offsets)

        in_pool = np.where(lengths == 0, len(lengths), np.arange(len(lengths)))
        in_pool[odd] = len(lengths) + 1 + np.arange(len(odd))
        yield rows[positions], pool.take(in_pool)


def _are_valid(block: bytes, within: Ints) -> Bools:
    """True where the C scanner vouches for a record's text."""
    if not (native := load_extension(SCANNER_EXTENSION)):
        return np.zeros(len(within), bool)
    picked = native.Scanner(block, ()).pick(within.astype(np.int32).tobytes())
    is_valid: Bools = np.frombuffer(picked, np.int64) != 0
    return is_valid


def _merge(texts: list[str]) -> bytes:
    members = {}
    for text in texts:
        for key, value in parse_args(text.encode()).items():
            with suppress(orjson.JSONEncodeError):  # nested too deeply to mean anything
                members[key] = orjson.dumps({key: value})[1:-1]
    return b"{%s}" % b",".join(members.values())
