"""Starts Python with numpy, scans a plain trace on all cores, and keeps nothing.

Its time is the floor under `tbtrace index`, and shows how fast the machine is for such work.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

from tb_plugin.backend.indexing.tuning import tune_process
from tb_plugin.backend.readers.chrome.repair import NEXT_EVENT
from tb_plugin.backend.readers.chrome.scanner import new_scanner
from tb_plugin.backend.readers.chrome.stream import CHUNK_BYTES
from tb_plugin.sampler.blocks import usable_cores

_METADATA_BYTES = 1 << 16  # around the events: most of a tiny trace


def main() -> None:
    tune_process()
    trace = Path(sys.argv[1])
    with trace.open("rb") as file, ThreadPoolExecutor(usable_cores()) as pool:

        def scan(offset: int) -> int:
            """Returns how many bytes it took. The events that the chunk's ends cut are left."""
            data = os.pread(file.fileno(), CHUNK_BYTES, offset)
            first = found.end() if (found := NEXT_EVENT.search(data)) else len(data)
            return new_scanner(data, ()).scan(first, len(data)) - first

        size_bytes = trace.stat().st_size
        left_bytes = size_bytes - sum(pool.map(scan, range(0, size_bytes, CHUNK_BYTES)))
        if left_bytes > 0.05 * size_bytes + _METADATA_BYTES:
            sys.exit(f"The scanner does not take {trace} whole, so this is no floor")


if __name__ == "__main__":
    main()
