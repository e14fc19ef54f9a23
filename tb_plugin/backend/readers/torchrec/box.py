"""Finds the planner's boxes of `#` among whatever else a log holds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

TITLE = "--- Planner Statistics ---"

# A pasted log can have several on one line. "Tier #1" is not the end of one.
_RECORD = re.compile(r"#{20,}|# (?P<text>[^#]*(?:#[0-9][^#]*)*)#")
# How torchrun, mpirun, srun and Ray say which process printed a line.
_SPEAKER = re.compile(r"\[(?:[a-z]+ ?|[0-9]+,)[0-9]+\]|^ *[0-9]+: |pid=[0-9]+")


@dataclass
class Box:
    first_line: int
    texts: list[tuple[int, str]] = field(default_factory=list)  # with their lines' numbers
    is_closed: bool = False
    is_echoed: bool = False  # as by two log handlers, which print each line twice


def find_boxes(lines: Iterable[str]) -> list[Box]:
    boxes, unclosed = [], dict[str, Box]()
    for number, line in enumerate(lines, 1):
        if "#" not in line or not (unclosed or TITLE in line):
            continue
        found = _SPEAKER.search(line, 0, line.index("#"))
        speaker = found[0] if found else ""
        for record in _RECORD.finditer(line):
            text, box = record["text"] and record["text"].strip(), unclosed.get(speaker)
            if text == TITLE:
                if box and not box.texts:
                    box.is_echoed = True
                else:
                    boxes.append(box := Box(number))
                    unclosed[speaker] = box
            elif box and text is None:
                unclosed.pop(speaker).is_closed = True
            elif box and not (box.is_echoed and box.texts and box.texts[-1][1] == text):
                box.texts.append((number, text))
    return boxes
