"""Writes a synthetic Horovod job twice: as its timeline, and as an Nsight Systems export."""

import argparse
from pathlib import Path

from synthetic_horovod.export import write_export
from synthetic_horovod.job import simulate
from synthetic_horovod.timeline import write_timeline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="gets synthetic-horovod/ and synthetic-nsys/")
    parser.add_argument("--ranks", type=int, default=4, help="rank RANKS // 2 is slow")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--layers", type=int, default=10, help="of five tensors each")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if min(args.ranks, args.steps, args.layers) < 1:
        parser.error("--ranks, --steps and --layers must be at least 1")
    job = simulate(args.ranks, args.steps, args.layers, args.ranks // 2, args.seed)
    for write, path in (
        (write_timeline, args.out / "synthetic-horovod" / "timeline.json.gz"),
        (write_export, args.out / "synthetic-nsys" / "report.sqlite"),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        write(job, path)
        print(path)


if __name__ == "__main__":
    main()
