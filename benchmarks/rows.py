"""A measured figure beside the one that it is compared with, and the table that shows them."""

import os
import platform
import re
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil


class Row(NamedTuple):
    what: str
    value: float
    base: float
    unit: str
    base_name: str
    most: float | None = None  # the target for value / base

    def __str__(self) -> str:
        ratio = self.value / self.base
        cells = (
            self.what,
            f"{figure(self.value)} {self.unit}",
            f"{figure(self.base)} {self.unit}, {self.base_name}",
            f"{ratio:.3g}",
            "" if self.most is None else f"{self.most:g}",
            "" if self.most is None else "yes" if ratio <= self.most else "NO",
        )
        return f"| {' | '.join(cells)} |"


def print_table(heading: str, rows: Iterable[Row]) -> None:
    print(f"| {heading} | Measured | Against | Ratio | At most | Met |")
    print("|---|---|---|---|---|---|", *rows, "", sep="\n", flush=True)


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "orjson", "tensorboard"))
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; "
        f"Python {platform.python_version()}, {libraries}."
    )


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def say(message: str) -> None:
    print(message, file=sys.stderr)
