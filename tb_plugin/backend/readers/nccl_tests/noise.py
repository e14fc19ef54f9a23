"""Removes what launchers, terminals and NCCL itself add to a test's lines."""

import re
from collections.abc import Collection

_COLOUR_OR_NUL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\x00")
_MPIRUN_TAG = re.compile(r"\[[^\[\]\s]*,\d+\]<std(?:out|err)>:")  # also in the middle of a row
_PREFIX = re.compile(
    r"^(?:\s*\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z-]*\]?(?=\s))?"  # a log collector's clock
    r"(?:\s*\d+:(?=\s|$))?"  # srun -l
)
_DEBUG = re.compile(r":\d+:\d+ \[-?\d+\] (?:\S+ )?NCCL (?:INFO|WARN|TRACE)")
_DEBUG_CLOCK = re.compile(r"\[[\d :.T-]+\]\s*$")


def without_prefixes(line: str) -> str:
    return _PREFIX.sub("", _MPIRUN_TAG.sub(" ", _COLOUR_OR_NUL.sub("", line))).strip()


def without_debug_output(line: str, hosts: Collection[str]) -> str:
    """What precedes `host:pid:tid [device] NCCL INFO`, which can start in the middle of a row."""
    if not (debug := _DEBUG.search(line)):
        return line
    before = line[: debug.start()]
    rest, _, word = before.rpartition(" ")
    if not rest:
        return ""
    # No space parts a row's last cell from the host's name, which may start with a digit.
    if host := max(filter(word.endswith, hosts), key=len, default=None):
        rest = before.removesuffix(host)
    return _DEBUG_CLOCK.sub("", rest).strip()
