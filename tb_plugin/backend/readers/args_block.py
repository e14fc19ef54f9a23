"""The format in which a block of records' args is stored. chrome/scan_args_block.h is its C twin.

Most args differ from an earlier event's only in their integers. So each distinct text is kept
once, as a template with a `0`, its hole, in place of each integer member. A block has, in turn:

- the number of records, of templates, of holes, and of bytes of text;
- for each record, its template times 256, plus the size of its steps;
- for each template, the start and end of its text, and its first hole and the one after its last;
- each hole's place in the text;
- the templates' texts, each followed by a NUL byte;
- for each hole of each record, the step from the value that the hole last held, as a zigzag varint.

The numbers before the text have 32 bits. The block is stored as one zstd frame.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate

import numpy as np
import zstandard

from tb_plugin.sampler.arrays import Ints
from tb_plugin.sampler.native import load_extension

SCANNER_EXTENSION = "tb_plugin.backend.readers.chrome._scanner"

_HEADER_WORDS = _TEMPLATE_WORDS = 4
_ZSTD_LEVEL = -5  # twice as fast as level 1 both ways, and the blocks are small already


def compress_block(block: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=_ZSTD_LEVEL).compress(block)


def block_of(texts: Iterable[bytes]) -> bytes:
    """A block with a record for each text, and no holes. No text may hold a NUL byte."""
    numbers: dict[bytes, int] = {}
    records = np.array([numbers.setdefault(text, len(numbers)) << 8 for text in texts], np.uint32)
    starts = np.array([*accumulate((len(text) + 1 for text in numbers), initial=0)], np.uint32)
    templates = np.zeros((len(numbers), _TEMPLATE_WORDS), np.uint32)
    templates[:, 0], templates[:, 1] = starts[:-1], starts[1:] - 1
    header = np.array([len(records), len(numbers), 0, starts[-1]], np.uint32)
    return np.concatenate([header, records, templates.ravel()]).tobytes() + b"\0".join(
        [*numbers, b""]
    )


def expand(block: bytes, records: Ints) -> bytes:
    """The texts of the block's ascending `records`, each followed by a NUL byte."""
    if native := load_extension(SCANNER_EXTENSION):
        texts: bytes = native.expand(block, records.astype(np.int32))
        return texts
    *counts, text_size = np.frombuffer(block, np.uint32, _HEADER_WORDS).tolist()
    ends = np.cumsum([_HEADER_WORDS, counts[0], _TEMPLATE_WORDS * counts[1], counts[2]])
    words = np.frombuffer(block, np.uint32, ends[-1])
    numbers, places = (words[ends[0] : ends[1]] >> 8).tolist(), words[ends[2] :].tolist()
    templates = words[ends[1] : ends[2]].reshape(-1, _TEMPLATE_WORDS).tolist()
    text = block[words.nbytes : words.nbytes + text_size]
    steps, values = _varints(block[words.nbytes + text_size :]), [0] * len(places)
    pieces, passed = [], 0
    for record in records.tolist():
        for number in numbers[passed : record + 1]:
            for hole in range(*templates[number][2:]):
                values[hole] += (step := next(steps)) >> 1 ^ -(step & 1)
        passed = record + 1
        position, end, first_hole, end_hole = templates[numbers[record]]
        for hole in range(first_hole, end_hole):
            pieces += [text[position : places[hole]], b"%d" % values[hole]]
            position = places[hole] + 1
        pieces.append(text[position : end + 1])
    return b"".join(pieces)


def texts_of(block: bytes, records: Ints) -> list[bytes]:
    """The text of each of the block's ascending `records`."""
    return expand(block, records).split(b"\0")[:-1]


def _varints(data: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0
