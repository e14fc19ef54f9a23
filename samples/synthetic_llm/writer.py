"""Streams one gzipped trace, one key a line, as Kineto writes it in PyTorch 2.13."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

Args = Mapping[str, Any]

_FLUSH_BYTES = 1 << 17
_GZIP_WBITS = 31  # zlib's own gzip header holds no name and no time


class Track(NamedTuple):
    pid: int | str
    tid: int | str


class TraceWriter:
    """The file is open only during a flush, so ranks are not limited by file descriptors."""

    def __init__(self, path: Path, header: Args) -> None:
        self.path = path
        self.size_bytes = 0  # uncompressed
        self._compressor = zlib.compressobj(wbits=_GZIP_WBITS)
        self._pending = bytearray()
        self._separator = ""
        path.write_bytes(b"")
        keys = "".join(f'    "{key}": {json.dumps(value)},\n' for key, value in header.items())
        self._write(f'{{\n{keys}    "traceEvents": [')

    def slice(
        self, category: str, name: str, track: Track, start_ns: int, end_ns: int, args: Args
    ) -> None:
        keys = f'"ph": "X",\n    "cat": "{category}"'
        self._event(keys, name, track, start_ns, f',\n    "dur": {_us(end_ns - start_ns)}', args)

    def flow(self, category: str, flow_id: int, track: Track, time_ns: int, opens: bool) -> None:
        keys = f'"ph": "{"s" if opens else "f"}",\n    "id": {flow_id},\n    "cat": "{category}"'
        self._event(keys, category, track, time_ns, "" if opens else ',\n    "bp": "e"')

    def instant(self, name: str, track: Track, time_ns: int, args: Args) -> None:
        keys = '"ph": "i",\n    "cat": "cpu_instant_event",\n    "s": "t"'
        self._event(keys, name, track, time_ns, args=args)

    def marker(self, name: str, track: Track, time_ns: int) -> None:
        self._event('"ph": "i",\n    "s": "g"', name, track, time_ns)

    def counter(self, name: str, track: Track, time_ns: int, args: Args) -> None:
        self._event('"ph": "C",\n    "cat": "hardware_counters"', name, track, time_ns, args=args)

    def metadata(self, name: str, track: Track, time_ns: int, args: Args) -> None:
        self._event('"ph": "M"', name, track, time_ns, args=args)

    def close(self) -> None:
        self._write(f'\n  ],"traceName": {json.dumps(self.path.stem)} }}\n')
        self._flush(zlib.Z_FINISH)

    def _event(
        self,
        keys: str,
        name: str,
        track: Track,
        time_ns: int,
        more_keys: str = "",
        args: Args | None = None,
    ) -> None:
        pid, tid = (f'"{each}"' if isinstance(each, str) else each for each in track)
        if args:
            more_keys += f',\n    "args": {{\n      {json.dumps(args)[1:-1]}\n    }}'
        self._write(
            f'{self._separator}\n  {{\n    {keys},\n    "name": "{name}",\n    "pid": {pid},\n'
            f'    "tid": {tid},\n    "ts": {_us(time_ns)}{more_keys}\n  }}'
        )
        self._separator = ","

    def _write(self, text: str) -> None:
        self._pending += text.encode("ascii")
        self.size_bytes += len(text)
        if len(self._pending) >= _FLUSH_BYTES:
            self._flush(zlib.Z_NO_FLUSH)

    def _flush(self, mode: int) -> None:
        with self.path.open("ab") as file:
            file.write(self._compressor.compress(self._pending) + self._compressor.flush(mode))
        self._pending.clear()


def _us(time_ns: int) -> str:
    return f"{time_ns // 1000}.{time_ns % 1000:03}"
