"""Times `tbtrace link` on a synthetic pair and on one a tenth of its size, from an empty cache.

Each run reads both files, links them and writes the result. Linux only.
"""

import argparse
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from link_pairs import write_pair
from processes import BIN, PeakMemory


class Measure(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_bytes: int
    summary: str


def tbtrace(*arguments: object) -> Measure:
    command = [str(BIN / "tbtrace"), *map(str, arguments)]
    cpu_before_s, started_s = _children_cpu_s(), time.perf_counter()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process,
        PeakMemory(process.pid) as peak,
    ):
        messages = process.communicate()[0].decode()
    if process.returncode:
        raise SystemExit(messages.strip())
    wall_s, cpu_s = time.perf_counter() - started_s, _children_cpu_s() - cpu_before_s
    summary = next((line for line in messages.splitlines() if line.startswith("Linked")), "")
    return Measure(wall_s, cpu_s, peak.bytes, summary)


def cold_link(et: Path, trace: Path, folder: Path) -> Measure:
    shutil.rmtree(cache := folder / "cache", ignore_errors=True)
    files = ("--et-file", et, "--kineto-file", trace, "--output", folder / "linked.json")
    return tbtrace("link", *files, "--cache-dir", cache)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000, help="of the larger pair")
    parser.add_argument("--folder", type=Path, help="for the files, which take 2.5 kB a node")
    flags = parser.parse_args()
    print("| Method | Nodes | Wall, s | CPU, s | Wall ratio | CPU ratio | Peak, MB | Result |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=flags.folder) as name:
        folder, sizes = Path(name), (flags.nodes // 10, flags.nodes)
        pairs = [write_pair(folder, nodes) for nodes in sizes]
        for method, trace in (("by id", "with_ids"), ("approximate", "damaged")):
            runs = [cold_link(pair.et, getattr(pair, trace), folder) for pair in pairs]
            for nodes, run in zip(sizes, runs, strict=True):
                print(
                    f"| {method} | {nodes:,} | {run.wall_s:.2f} | {run.cpu_s:.2f} "
                    f"| {run.wall_s / runs[0].wall_s:.1f} | {run.cpu_s / runs[0].cpu_s:.1f} "
                    f"| {run.peak_bytes / 1e6:,.0f} | {run.summary} |",
                    flush=True,
                )
    start = tbtrace("--help")
    print(f"\nEach run includes the start of Python: {start.cpu_s:.2f} s of CPU.")


if __name__ == "__main__":
    main()
