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
_ANY_KEY = rb'"(\w+)"\s*:\s*'
_ITEM_END = rb'\}\s*,\s*(?=\{\s*"\w+"\s*:|null\s*[,\]])'
_LIST_END = rb'\}[\s,]*(?=\]\s*,\s*"[^"]*"\s*:)'
_FILE_END = rb"\}[\s,]*(?=(?:\][^{}\[\]]*\}?\s*|\{[^:{}]*)?$)"  # whole, or cut soon after
_END_IN_CHUNK = re.compile(b"|".join((_ITEM_END, _LIST_END)))
_END_IN_LAST_CHUNK = re.compile(b"|".join((_ITEM_END, _LIST_END, _FILE_END)))
_FIRST_KEY = re.compile(rb"\{\s*" + _ANY_KEY)
_NEXT_KEY = re.compile(rb"\s*(?:,\s*" + _ANY_KEY + rb"|$)")
_NEXT_KNOWN_KEY = re.compile(rb"\s*(?:,\s*" + _KEY + rb"|$)")
_NULL = re.compile(rb"null(?=\s*[,\]])")
_NAME_END = re.compile(rb'"(?=\s*,\s*"pid"\s*:)')
_STRING_END = re.compile(rb'"(?=' + _NEXT_KNOWN_KEY.pattern + rb")")
_ARGS_END = re.compile(rb"\}\s*$|\}(?=\s*,\s*" + _KEY + rb"[^{}]*$)")
_SIMPLE_ARG = re.compile(r'"([^"\\]*)"\s*:\s*(?:"([^"\\]*)"|(-?[0-9][0-9.eE+-]*))\s*(?=[,}])')
_ESCAPE_OR_BARE = re.compile(r'\\.|["\x00-\x1f]', re.DOTALL)
_MOST_FALSE_ENDS = 100


def repair_event(data: bytes, start: int, is_last_chunk: bool) -> Event:
    """The malformed event at `start`; without fields where nothing of it can be trusted.

    Raises IncompleteError when the data does not show where it ends.
    """
    if null := _NULL.match(data, start):
        return _unreadable(null.end())
    ends: list[int] = []
    doubtful = None
    for end in _possible_ends(data, start, is_last_chunk):
        ends.append(end.end())
        event = _read_loosely(data[start : end.start()], end.end())
        if event and _is_balanced(event.args_text):
            return event
        doubtful = doubtful or event
    following = _next_event(data, start, ends, is_last_chunk)
    if doubtful:
        return doubtful._replace(end=max(doubtful.end, following or 0))
    if following:
        return _unreadable(following)
    if not ends or ends[0] == len(data):
        raise IncompleteError
    return _unreadable(next((end for end in ends if _is_balanced(data[start:end])), ends[-1]))


def _possible_ends(data: bytes, start: int, is_last_chunk: bool) -> Iterator[re.Match[bytes]]:
    """Names and args can hold what looks like an end; but never swallow an event to find out."""
    pattern = _END_IN_LAST_CHUNK if is_last_chunk else _END_IN_CHUNK
    for tries, end in enumerate(pattern.finditer(data, start)):
        # After other ends, a brace that ends the file closes the document.
        if tries and (end.end() == len(data) or data.count(b'"ph"', start, end.start()) > 1):
            return
        yield end
        if tries == _MOST_FALSE_ENDS or _is_sound(data, end.end(), is_last_chunk):
            return
    if not is_last_chunk:
        raise IncompleteError


def _next_event(data: bytes, start: int, ends: list[int], is_last_chunk: bool) -> int | None:
    """Where reading can go on, so that a wreck costs no other event and does not close the list."""
    before_items = (end for end in ends if data.startswith((b"{", b"null"), end))
    balanced = next((end for end in before_items if _is_balanced(data[start:end])), None)
    for tries, opening in enumerate(_FIRST_KEY.finditer(data, start + 1, balanced or len(data))):
        if opening[1] == b"ph" or _is_sound(data, opening.start(), is_last_chunk):
            return opening.start()
        if tries == _MOST_FALSE_ENDS:
            return balanced
    if not balanced and not is_last_chunk:
        raise IncompleteError
    return balanced


def _is_balanced(text: bytes) -> bool:
    return text.count(b"{") == text.count(b"}")


def _unreadable(end: int) -> Event:
    return Event({}, b"", end, (Notice.UNREADABLE_EVENT,))


def _is_sound(data: bytes, start: int, is_last_chunk: bool) -> bool:
    try:
        return data.startswith(b"{", start) and _is_event(read_event(data, start).fields)
    except MalformedError:
        return False
    except IncompleteError:
        if is_last_chunk:
            return False
        raise


def _is_event(fields: dict[str, Any]) -> bool:
    return "ph" in fields and ("ts" in fields or fields["ph"] == "M")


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
            fields[key] = salvage_args(text)
            notices.add(Notice.UNREADABLE_ARGS)
        else:
            fields[key] = unquote(text)
            notices.add(Notice.UNESCAPED_TEXT)
    if not _is_event(fields):
        return None
    return Event(fields, args_text, end, tuple(notices) or (Notice.UNESCAPED_TEXT,))


def salvage_args(text: str) -> dict[str, str]:
    """The plain strings and numbers in args that are not valid JSON. Numbers stay text."""
    return {arg[1]: arg[3] or arg[2] for arg in _SIMPLE_ARG.finditer(text)}


def _members(body: bytes) -> Iterator[tuple[str, bytes | None, bool]]:
    """Each key, the text of its value (None if its end is unknown), and whether that is JSON."""
    key = _FIRST_KEY.match(body)
    while key and key[1]:
        start = key.end()
        end = _strict_end(body, start, key[1])
        is_valid = end is not None
        end = end or _loose_end(body, start, key[1])
        yield key[1].decode(), body[start:end] if end else None, is_valid
        key = _NEXT_KEY.match(body, end) if end else None


def _strict_end(body: bytes, start: int, key: bytes) -> int | None:
    try:
        end = parse_at(body, start).end
    except (MalformedError, IncompleteError):
        return None
    next_key = _NEXT_KNOWN_KEY if key == b"name" else _NEXT_KEY  # a name can hold `", "x": "`
    return end if next_key.match(body, end) else None


def _loose_end(body: bytes, start: int, key: bytes) -> int | None:
    if key == b"args":
        end = _ARGS_END.search(body, start)
    elif body[start : start + 1] == b'"':
        before_pid = _NAME_END.search(body, start + 1) if key == b"name" else None
        end = before_pid or _STRING_END.search(body, start + 1)
    else:  # such as a bare nan
        following = _NEXT_KEY.search(body, start)
        stop = following.start() if following else len(body)
        return None if b"{" in body[start:stop] else stop
    # The start of another event inside means that this one was overwritten or lost its end.
    return end.start() + 1 if end and b'"ph"' not in body[start : end.start()] else None


def unquote(text: str) -> str:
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
