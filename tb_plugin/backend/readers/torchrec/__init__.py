"""TorchRec's planner statistics."""

from pathlib import Path


def looks_like_plan_log(path: Path) -> bool:
    return False
