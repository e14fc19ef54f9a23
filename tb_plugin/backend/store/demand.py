"""Whether anyone still waits for the work of the current thread, so that it can stop if not."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_AT_ONCE = 3

_turns = threading.Semaphore(MAX_AT_ONCE)
_POLL_S = 0.05


class Abandoned(BaseException):
    """Nobody waits for this work any more. It is no Exception, so that no view catches it."""


class Demand:
    """One request's interest in its work, and how far that work is."""

    def __init__(self) -> None:
        self.is_withdrawn = False
        self.followers: list[Demand] = []  # they wait for a result that this one is making
        self.is_queued = False
        self.traces_read: set[Hashable] = set()

    @property
    def is_wanted(self) -> bool:
        unseen, seen = [self], set[Demand]()  # with several threads each, they can form a loop
        while unseen:
            if not (demand := unseen.pop()).is_withdrawn:
                return True
            if demand not in seen:
                seen.add(demand)
                unseen += demand.followers
        return False


class _PolledDemand(Demand):
    """Withdraws itself once `is_abandoned()`, for work that no other thread watches."""

    def __init__(self, is_abandoned: Callable[[], bool]) -> None:
        super().__init__()
        self._is_abandoned, self._next_poll_s = is_abandoned, time.monotonic()

    @property
    def is_wanted(self) -> bool:
        if (now_s := time.monotonic()) >= self._next_poll_s:
            self._next_poll_s = now_s + _POLL_S
            self.is_withdrawn |= self._is_abandoned()
        return super().is_wanted


# Set by a server's view process, an Aside and `wanted_until`. Elsewhere work is never stopped.
CURRENT_DEMAND = ContextVar[Demand | None]("demand", default=None)


@contextmanager
def wanted_until(is_abandoned: Callable[[], bool]) -> Iterator[None]:
    """Makes `stop_if_abandoned` raise in this thread once `is_abandoned()` is true.

    The work still goes on while another request waits for its result.
    """
    token = CURRENT_DEMAND.set(_PolledDemand(is_abandoned))
    try:
        yield
    finally:
        CURRENT_DEMAND.reset(token)


def stop_if_abandoned() -> None:
    """Raises Abandoned if it is. Long work calls this between its steps."""
    if (demand := CURRENT_DEMAND.get()) and not demand.is_wanted:
        raise Abandoned


def count_as_read(trace: Hashable) -> None:
    if demand := CURRENT_DEMAND.get():
        demand.traces_read.add(trace)


@contextmanager
def taking_a_turn() -> Iterator[None]:
    """Waits until fewer than MAX_AT_ONCE threads are inside.

    What is inside must not wait for a result whose maker needs a turn, so only routes and the
    timeline's search take one.
    """
    demand = CURRENT_DEMAND.get() or Demand()
    while not _turns.acquire(timeout=_POLL_S):
        demand.is_queued = True
        stop_if_abandoned()
    demand.is_queued = False
    try:
        stop_if_abandoned()
        yield
    finally:
        _turns.release()
