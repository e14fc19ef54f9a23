"""Work in other threads for the request of the current one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

_T = TypeVar("_T")
_THREADS = 2


class Aside(ThreadPoolExecutor):
    """Its work stops when the request is abandoned, and can ask the server for an index."""

    def __init__(self) -> None:
        super().__init__(_THREADS)

    def __enter__(self) -> "Aside":
        return self

    def start(self, work: Callable[[], _T]) -> "Future[_T]":
        return self.submit(copy_context().run, work)
