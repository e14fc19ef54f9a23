"""Recovers events that are not valid JSON. Writers paste names and args in without escaping them,
so the keys round a value are better evidence of its end than its quotes are.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from tb_plugin.backend.readers.chrome.json_text import (
    IncompleteError,
    MalformedError,
    parse_at,
    parse_text,
)
from tb_plugin.backend.readers.chrome.python_reader import Event, read_event
from tb_plugin.backend.readers.notices import Notice

_KEY = rb'"(ph|cat|name|pid|tid|ts|dur|args|id|bp|s|tts|tdur|cname)"\s*:\s*'
NEXT_EVENT = re.compile(rb"\}\s*,\s*(?=\{\s*" + _KEY + rb")")
_EVENT_END = NEXT_EVENT.pattern + rb'|\}\s*(?=\]\s*(?:,\s*"[^"]*"\s*:|\}\s*$))'
_END_IN_CHUNK = re.compile(_EVENT_END.replace(rb"|\}\s*$", b""))
_END_IN_LAST_CHUNK = re.compile(_EVENT_END + rb"|\}[\s,]*(?=\]?\s*$)")
_FIRST_KEY = re.compile(rb"\{\s*" + _KEY)
_NEXT_KEY = re.compile(rb"\s*(?:,\s*" + _KEY + rb"|$)")
_NAME_END = re.compile(rb'"(?=\s*,\s*"pid"\s*:)')
_STRING_END = re.compile(rb'"(?=' + _NEXT_KEY.pattern + rb")")
_ARGS_END = re.compile(rb"\}\s*$|\}(?=\s*,\s*" + _KEY + rb"[^{}]*$)")
_SIMPLE_ARG = re.compile(r'"([^"\\]*)"\s*:\s*(?:"([^"\\]*)"|(-?[0-9][0-9.eE+-]*))\s*(?=[,}])')
_ESCAPE_OR_BARE = re.compile(r'\\.|["\x00-\x1f]', re.DOTALL)
_MOST_FALSE_ENDS = 8


def repair_event(data: bytes, start: int, is_last_chunk: bool) -> Event:
    """The malformed event at `start`; without fields where nothing of it can be trusted.

    Raises IncompleteError when the data does not show where it ends.
    """
    first_end = None
    pattern = _END_IN_LAST_CHUNK if is_last_chunk else _END_IN_CHUNK
    for tries, end in enumerate(pattern.finditer(data, start)):
        first_end = first_end or end.end()
        if event := _read_loosely(data[start : end.start()], end.end()):
            return event
        # A name can hold what looks like an end; but never swallow a good event to find out.
        if tries == _MOST_FALSE_ENDS or _is_sound(data, end.end()):
            return Event({}, b"", first_end, (Notice.UNREADABLE_EVENT,))
    raise IncompleteError


def _is_sound(data: bytes, start: int) -> bool:
    try:
        return data[start : start + 1] == b"]" or "ph" in read_event(data, start).fields
    except MalformedError:
        return False


def _read_loosely(body: bytes, end: int) -> Event | None:
    """`body` is an event up to, and without, its closing brace."""
    fields: dict[str, Any] = {}
    args_text, notices = b"", set()
    if body.decode(errors="replace").encode() != body:
        notices.add(Notice.BAD_UNICODE)
    for key, raw, is_valid in _members(body):
        if key in fields or raw is None:
            return None
        text = raw.decode(errors="replace")
        if key == "args":
            args_text = raw.replace(b"\0", "\ufffd".encode())
        if is_valid:
            fields[key] = parse_text(text)
        elif key == "args":
            fields[key] = {arg[1]: arg[3] or arg[2] for arg in _SIMPLE_ARG.finditer(text)}
            notices.add(Notice.UNREADABLE_ARGS)
        else:
            fields[key] = _unquote(text)
            notices.add(Notice.UNESCAPED_TEXT)
    if "ph" not in fields or ("ts" not in fields and fields["ph"] != "M"):
        return None
    return Event(fields, args_text, end, tuple(notices) or (Notice.UNESCAPED_TEXT,))


def _members(body: bytes) -> Iterator[tuple[str, bytes | None, bool]]:
    """Each key, the text of its value (None if its end is unknown), and whether that is JSON."""
    key = _FIRST_KEY.match(body)
    while key and key[1]:
        start = key.end()
        end = _strict_end(body, start)
        is_valid = end is not None
        end = end or _loose_end(body, start, key[1])
        yield key[1].decode(), body[start:end] if end else None, is_valid
        key = _NEXT_KEY.match(body, end) if end else None


def _strict_end(body: bytes, start: int) -> int | None:
    try:
        end = parse_at(body, start).end
    except (MalformedError, IncompleteError):
        return None
    return end if _NEXT_KEY.match(body, end) else None


def _loose_end(body: bytes, start: int, key: bytes) -> int | None:
    if key == b"args":
        end = _ARGS_END.search(body, start)
    elif body[start : start + 1] == b'"':
        before_pid = _NAME_END.search(body, start + 1) if key == b"name" else None
        end = before_pid or _STRING_END.search(body, start + 1)
    else:  # such as a bare nan
        following = _NEXT_KEY.search(body, start)
        return following.start() if following else None
    # The start of another event inside means that this one was overwritten or lost its end.
    return end.start() + 1 if end and b'"ph"' not in body[start : end.start()] else None


def _unquote(text: str) -> str:
    """If a string has any bad escape, all of its backslashes are literal."""
    if not text.startswith('"'):
        return text
    inner = text[1:-1]
    escaped = _ESCAPE_OR_BARE.sub(
        lambda m: m[0] if len(m[0]) > 1 else json.dumps(m[0])[1:-1], inner
    )
    try:
        return str(json.loads(f'"{escaped}"'))
    except ValueError:
        return inner
