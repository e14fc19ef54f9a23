"""Values as the strict JSON of an export, whatever the file that they came from made of them."""

import json
import re
from collections.abc import Hashable, Iterable
from typing import Any

import orjson

from tb_plugin.backend.store.args import parse_args
from tb_plugin.backend.timeline.event import parse_texts

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_SPARE_ID = 1 << 30


def args_text(texts: list[str], changes: dict[str, Any]) -> str:
    """The file's own text where that is valid, so that no digit of a number changes."""
    if len(texts) == 1 and not changes and _is_object(texts[0]):
        return " ".join(line.strip() for line in texts[0].split("\n"))
    args, raw_args = parse_texts(texts)
    if raw_args:
        args |= parse_args(raw_args.encode()) | {"Unreadable args": raw_args}
    replaced = {f"Original {key}": args[key] for key in changes if key in args}
    return strict_json(args | changes | replaced)


def distinct_ids(owned: Iterable[tuple[Hashable, str]]) -> list[str]:
    """Pids or tids, as numbers where they are. One that its owner has twice gets a spare one."""
    texts, seen = list[str](), set[tuple[Hashable, str]]()
    for place, (owner, own_id) in enumerate(owned):
        texts.append(json.dumps(_SPARE_ID + place if (owner, own_id) in seen else _number(own_id)))
        seen.add((owner, own_id))
    return texts


def strict_json(value: Any) -> str:
    """Python reads NaN and Infinity, which JSON lacks, so they become text."""
    plain = json.loads(json.dumps(value), parse_constant=str)
    return json.dumps(plain, separators=(",", ":"))


def quoted(text: str) -> str:
    return orjson.dumps(text).decode()


def microseconds(time_ns: int) -> str:
    whole, rest = divmod(abs(time_ns), 1000)
    return f"{'-' * (time_ns < 0)}{whole}.{rest:03}"


def _is_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value) else value
