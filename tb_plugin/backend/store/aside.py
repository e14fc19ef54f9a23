"""Work in other threads for the request of the current one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from tb_plugin.backend.store.demand import CURRENT_DEMAND, Demand

_T = TypeVar("_T")
_THREADS = 2


class Aside:
    """For a `with`, at whose end the work is done. It can ask the server for an index.

    The work stops early when the request is abandoned, or when the `with` ends in an exception.
    """

    def __init__(self) -> None:
        self._pool, self._request = ThreadPoolExecutor(_THREADS), CURRENT_DEMAND.get() or Demand()
        self._demand = Demand()
        self._demand.is_withdrawn = True  # it is wanted only through its follower
        self._demand.followers.append(self._request)
        self._demand.traces_read = self._request.traces_read

    def __enter__(self) -> "Aside":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if not error_type:
                self._pool.shutdown()
        finally:
            self._demand.followers.remove(self._request)
            self._pool.shutdown(cancel_futures=True)

    def start(self, work: Callable[[], _T]) -> "Future[_T]":
        context = copy_context()
        context.run(CURRENT_DEMAND.set, self._demand)
        return self._pool.submit(context.run, work)
