"""An Atheris target for the whole reader. Any bytes give a trace or a FormatError, and the same
events from the C scanner as from Python, in small chunks as in one.
"""

import sys
import tempfile
import warnings
import zlib
from contextlib import nullcontext, suppress

import numpy as np
import zstandard

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["tb_plugin"]) if __name__ == "__main__" else nullcontext():
    from tb_plugin.backend.model.errors import FormatError
    from tb_plugin.backend.readers.args_block import texts_of
    from tb_plugin.backend.readers.chrome.batch import ArgColumn
    from tb_plugin.backend.readers.chrome.stream import EventStream
    from tb_plugin.backend.readers.notices import Notices
    from tb_plugin.backend.readers.source import Source
    from tests.reading import extensions, read_plain

ARG_COLUMNS = (ArgColumn("correlation", ("correlation",)),)
WHOLE_BYTES = 1 << 20


def rows_of(offset, batch):
    """Each row, with its offset in the file first. Nothing in it counts within the chunk."""
    args = texts_of(zstandard.decompress(batch.args_block), np.arange(batch.records))
    for table in (batch.events, batch.flow_points, batch.others):
        for values in zip(*(column.tolist() for column in table.values()), strict=True):
            row = dict(zip(table, values, strict=True))
            for name in row.keys() & {"name", "category", "thread"}:
                row[name] = batch.strings[row[name]]
            if (record := row.pop("record", None)) is not None:
                readings = batch.readings["number"][batch.readings["record"] == record]
                row |= {"args": args[record], "readings": readings.tobytes()}
            yield offset + row.pop("offset"), row


def outcome(file, chunk_bytes, native):
    size_bytes = file.seek(0, 2)
    file.seek(0)
    with extensions(native):
        try:
            source = Source(file, size_bytes)
            stream = EventStream(source, ARG_COLUMNS, notices := Notices(), chunk_bytes)
            rows = dict(row for offset, batch in stream for row in rows_of(offset, batch))
        except FormatError as error:
            return str(error)
    return rows, [note.text for note in notices.notes()], repr(stream.metadata)


def check(data):
    chance = zlib.crc32(data)
    with tempfile.TemporaryFile() as file:
        file.write(data)
        by_scanner = outcome(file, WHOLE_BYTES, native=True)
        assert outcome(file, WHOLE_BYTES, native=False) == by_scanner
        assert outcome(file, 40 + chance % 201, native=True) == by_scanner
    if chance % 4 == 0:  # the later stages take longer than all the rest
        with suppress(FormatError), warnings.catch_warnings():
            warnings.simplefilter("error")  # numpy only warns of an overflow
            read_plain(data)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
