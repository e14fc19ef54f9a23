"""The failures that users are told about."""

import os


class TraceError(Exception):
    """A file or folder cannot be read. The message names it and the cause."""

    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        super().__init__(path, cause)
        self.path = os.fspath(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class FormatError(Exception):
    """Why some bytes cannot be read. Whoever knows their file turns this into a TraceError."""


class OptionError(ValueError):
    """An argument has no meaning here. The message names it."""


def describe_os_error(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]
