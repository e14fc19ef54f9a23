"""Finds Chromium, and keeps it from the network."""

import os
import shutil
from typing import Final

from playwright.sync_api import ViewportSize

VIEWPORT: Final[ViewportSize] = {"width": 1600, "height": 1000}

_NAMES = ("chromium", "chromium-browser", "google-chrome")


def find_chromium() -> str:
    names = (os.environ.get("TBTRACE_CHROMIUM", ""), *_NAMES)
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        raise SystemExit("there is no Chromium on PATH: name one with TBTRACE_CHROMIUM")
    return program


def flags(address: str) -> list[str]:
    """Nothing can be reached but `address`, which is a host or a host and a port."""
    return [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--no-proxy-server",
        f"--host-resolver-rules=MAP {address} {address}, MAP * ~NOTFOUND",
    ]
