"""Strict JSON in the middle of bytes.

The standard decoder is used because it says where a value ends or fails, and hands numbers over as
text, so that no time or id passes through a double.
"""

import json
import re
from typing import Any, NamedTuple

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_FIRST_WINDOW_BYTES = 1024
# All that follows the error when a number, a word or an escape is cut.
_CUT_TOKEN = re.compile(r"[-+.\\0-9A-Za-z]{0,12}")
_SURROGATE = re.compile("[\ud800-\udfff]")


class MalformedError(Exception):
    """The text is not JSON, whatever may follow it; or it is nested too deeply to parse."""


class IncompleteError(Exception):
    """The text ran out first."""


class Parsed(NamedTuple):
    value: Any  # numbers are strings; each byte outside ASCII is one character
    end: int


def parse_at(data: bytes, start: int) -> Parsed:
    window_bytes = _FIRST_WINDOW_BYTES
    while True:
        text = data[start : start + window_bytes].decode("latin-1")
        is_all = start + window_bytes >= len(data)
        try:
            value, length = _DECODER.raw_decode(text)
            if length < len(text) or is_all:
                return Parsed(value, start + length)
        except json.JSONDecodeError as error:
            is_cut = _CUT_TOKEN.fullmatch(text, error.pos)
            if not is_cut and not error.msg.startswith("Unterminated"):
                raise MalformedError from error
            if is_all:
                raise IncompleteError from error
        except RecursionError as error:
            raise MalformedError from error
        window_bytes *= 8


def parse_text(text: str) -> Any:
    """A whole value, with numbers as strings."""
    return _DECODER.decode(text)


def whole_characters(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
