"""Recovers nodes that are not valid JSON. The observer escapes neither names nor attributes."""

import json
import re

import orjson

from tb_plugin.backend.readers.chrome.loose import unquote

# The keys round a name are better evidence of its ends than its quotes are.
_NAME = re.compile(
    r'(?P<before>\{\s*(?:"id"\s*:\s*[0-9]+\s*,\s*)?"name"\s*:\s*)(?P<text>".*?")'
    r'(?=\s*,\s*(?:"id"\s*:\s*[0-9]+\s*,\s*"rf_id"|"ctrl_deps"\s*:\s*[0-9]+\s*,\s*"inputs"))',
    re.DOTALL,
)
_ATTRIBUTE = re.compile(
    r'(?P<before>"type"\s*:\s*"\w+"\s*,\s*"value"\s*:\s*)(?P<text>.*?)'
    r'(?=\}\s*(?:,\s*\{\s*"name"|\]\s*\}$))',
    re.DOTALL,
)
_FLAT_SCHEMA = re.compile(r'(?P<before>"op_schema"\s*:\s*)(?P<text>".*?")(?=,\s*"inputs")')
_VALUES = re.compile(
    r'(?P<before>"(?:values|inputs|outputs)"\s*:\s*)(?P<text>\[.*?\])'
    r'(?=\s*,\s*"(?:input_|output_)?shapes")',
    re.DOTALL,
)
_STRING_OR_BARE = re.compile(r'".*?"(?=\s*[,\]])|-?(?:inf|nan|Infinity|NaN)\b', re.DOTALL)


def repair_node(raw: bytes) -> bytes:
    """The node as valid JSON, if what is wrong with it is known."""
    text = raw.decode(errors="replace")
    name = _NAME.match(text)
    opening, rest = (_as_json(name), text[name.end() :]) if name else ("", text)
    if _NAME.search(rest):  # another node begins inside, so this one lost its end
        return raw
    rest = _VALUES.sub(_mend_values, _FLAT_SCHEMA.sub(_as_json, _ATTRIBUTE.sub(_as_json, rest)))
    return (opening + rest).encode()


def _mend_values(values: re.Match[str]) -> str:
    if _is_json(values["text"]):
        return values[0]
    return values["before"] + _STRING_OR_BARE.sub(lambda value: _quoted(value[0]), values["text"])


def _as_json(member: re.Match[str]) -> str:
    return member[0] if _is_json(member["text"]) else member["before"] + _quoted(member["text"])


def _quoted(text: str) -> str:
    return json.dumps(unquote(text).encode(errors="replace").decode())


def _is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True
