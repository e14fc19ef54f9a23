"""The figures that the planner prints after its tables, in each of its wordings."""

import re

NUMBER = r"[0-9]{1,18}(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?"
_RANKS = r"on ranks? \[?(?P<{}_ranks>[-0-9, ]*[0-9])"
_MEMORY = r"\n *HBM: (?P<{0}_hbm_gb>{{n}}) GB(?:, DDR: (?P<{0}_ddr_gb>{{n}}) GB)?.*"

_PATTERNS = [
    re.compile(pattern.replace("{n}", NUMBER), re.MULTILINE)
    for pattern in (
        r"Eval(?:ul|u)ated (?P<proposals>{n}) proposal\(s\), found (?P<feasible>{n})",
        r"^Batch Size: (?P<batch_size>{n})",
        r"^World Size: (?P<ranks>{n})",
        # "Critical Path (comms + compute)" is another quantity.
        r"^(?:Longest Critical Path.*?|Maximum of Total Perf): (?P<critical_path_ms>{n}) ms "
        + _RANKS.format("critical_path"),
        # Only the first tier of "Peak HBM Pressure" names the right ranks.
        r"^(?:Peak Memory Pressure|Max HBM|Top Tier #1 Estimated Peak HBM Pressure): "
        r"(?P<peak_hbm_gb>{n}) GB " + _RANKS.format("peak"),
        r"^(?:Usable|Planning) Memory:"
        + _MEMORY.format("usable")
        + r"(?:\nPercent of Total.*?: (?P<usable_pct>{n})%)?",
        r"^Dense Storage \(per rank\):" + _MEMORY.format("dense"),
        r"^KJT Storage \(per rank\):" + _MEMORY.format("kjt"),
    )
]


def read_figures(text: str) -> dict[str, float | str]:
    figures: dict[str, float | str] = {}
    for found in filter(None, (pattern.search(text) for pattern in _PATTERNS)):
        for name, value in found.groupdict().items():
            if value is not None:
                is_text = name.endswith("_ranks")
                figures[name] = value.replace(" ", "") if is_text else _number(value)
    return figures


def _number(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)
