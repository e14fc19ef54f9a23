"""Numbers the names of both files, so that equal numbers mean the same operator."""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from tb_plugin.sampler.arrays import Ints

GROUPS_NOTE = "## process_group:init ##"  # PyTorch adds it where an ET starts
# Whether each file has these depends on when its recording started and stopped.
BOOKKEEPING = ("ProfilerStep#*", GROUPS_NOTE)
# These end on a thread of the backend's. The trace puts them there, and the ET on their caller's.
ASYNCHRONOUS = ("gloo:", "mpi:")

_ITERATION_NUMBER = re.compile(
    r"((?:ProfilerStep|(?<![a-z])(?:step|iter|iteration))[ #_:=]*)[0-9]+(?![0-9a-z])", re.IGNORECASE
)


def without_iteration(name: str) -> str:
    return _ITERATION_NUMBER.sub(r"\1*", name)


def as_kineto_spells(name: str, known: Collection[str]) -> str:
    """Kineto turns backslashes, drops newlines, and calls what it cannot print `unknown`."""
    escaped = json.dumps(name, ensure_ascii=False)[1:-1]  # where a backslash read as an escape
    spellings = [name, name.replace("\\", "/").replace("\n", ""), escaped.replace("\\", "/")]
    spellings += [spelling.replace('"', "'") for spelling in spellings]
    if not (name.isascii() and name.isprintable()):
        spellings.append("unknown")
    return next((spelling for spelling in spellings if spelling in known), name)


def tensor_shapes(shapes: Any) -> str | None:
    """The shapes of the plain tensors among some inputs, which both files write alike."""
    if not isinstance(shapes, list):
        return None
    return str([s for s in shapes if isinstance(s, list) and s and not isinstance(s[0], list)])


class Vocabulary:
    """Numbers texts from 1. None is 0."""

    def __init__(self) -> None:
        self._numbers: dict[str | None, int] = {None: 0}

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, texts: Iterable[str | None]) -> Ints:
        numbers = self._numbers
        return np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int32)

    def texts(self) -> list[str]:
        return [text or "" for text in self._numbers]
