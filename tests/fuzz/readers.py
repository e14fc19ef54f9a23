"""An Atheris target for the whole reader. Any bytes give a trace or a FormatError, and the same
events from the C scanner in small chunks as from Python in one.
"""

import sys
import zlib


def outcome(data, chunk_bytes, native):
    from tb_plugin.backend.errors import FormatError  # late, so that Atheris can instrument them
    from tests.reading import extensions, read_plain

    with extensions(native):
        try:
            return repr(read_plain(data, chunk_bytes))  # as text, since NaN differs from itself
        except FormatError as error:
            return str(error)


def check(data):
    by_python = outcome(data, 1 << 20, native=False)
    assert outcome(data, 1 << 20, native=True) == by_python
    assert outcome(data, 16 + zlib.crc32(data) % 200, native=True) == by_python


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["tb_plugin"]):
        import tests.reading  # noqa: F401
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
