"""Whether anyone still waits for the work of the current thread, so that it can stop if not."""

import threading
from collections.abc import Hashable, Iterator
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


# None outside a server's view process and an Aside, where work is never stopped.
CURRENT_DEMAND = ContextVar[Demand | None]("demand", default=None)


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

    What is inside must not wait for a result whose maker needs a turn, so only routes take one.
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
