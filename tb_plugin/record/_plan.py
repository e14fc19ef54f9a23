"""Keeps the statistics of TorchRec's planner with a run."""

import hashlib
import os
import warnings
from pathlib import Path
from typing import Any


def save(stats: Any, logdir: Path) -> Path | None:
    # TorchRec only logs the table. It has kept it in this attribute since its first release.
    if not isinstance(lines := getattr(stats, "_stats_table", None), list):
        raise TypeError(f"stats must be TorchRec's EmbeddingStats, and not {type(stats).__name__}")
    if not lines:
        if os.environ.get("RANK", "0") == "0":
            advice = "Give it to the planner as `stats=`, and call save_plan after planning."
            warnings.warn(f"This EmbeddingStats is empty. {advice}", stacklevel=3)
        return None
    text = "".join(f"{line}\n" for line in lines).encode()
    # Named by its content, so that no plan replaces another.
    whole = logdir / f"plan.{hashlib.blake2b(text, digest_size=4).hexdigest()}.log"
    draft = whole.with_name(f".{whole.name}.{os.urandom(4).hex()}")
    logdir.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(text)
        draft.replace(whole)
    finally:
        draft.unlink(missing_ok=True)
    return whole
