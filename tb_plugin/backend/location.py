"""Turns what a user typed, or another process passed on, into a path."""

from pathlib import Path


def locate(text: str) -> Path:
    return Path(text)
