"""Work on long columns a block at a time, so that temporaries stay small, and on several cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tb_plugin.sampler.arrays import Array, Bools, Ints
from tb_plugin.sampler.native import SWEEPS, load_extension
from tb_plugin.sampler.take import take

BLOCK_ROWS = 1 << 17
_MAX_THREADS = 4  # memory is the limit after that
_MIN_SHARED_BLOCKS = 4  # fewer are copied in less time than it takes to start a thread

_T = TypeVar("_T")
_Item = TypeVar("_Item")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fits_one_block(rows: int) -> bool:
    return rows <= BLOCK_ROWS


def blocks(rows: int) -> Iterator[slice]:
    return (slice(first, min(first + BLOCK_ROWS, rows)) for first in range(0, rows, BLOCK_ROWS))


class _InTurn(Executor):
    def submit(self, work: Callable[..., _T], /, *args: Any, **options: Any) -> Future[_T]:
        done = Future[_T]()
        done.set_result(work(*args, **options))
        return done


def aside(rows: int) -> Executor:
    """One more thread. Work on few rows would only contend for the GIL, and is done at once."""
    return _InTurn() if fits_one_block(rows) else ThreadPoolExecutor(1)


def map_blocks(work: Callable[[slice], _T], rows: int) -> Iterator[_T]:
    """The result for each block in turn, at least one."""
    return map_ahead(work, list(blocks(rows)) or [slice(0, 0)])


def map_ahead(work: Callable[[_Item], _T], items: Sequence[_Item]) -> Iterator[_T]:
    """The result for each item in turn. The next few are worked out meanwhile."""
    if len(items) < 2:
        yield from map(work, items)
        return
    pending, threads = deque[Future[_T]](), min(usable_cores(), _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


def map_parts(work: Callable[[slice], _T], count: int) -> list[_T]:
    """The results for equal parts of `range(count)`, one for each core."""
    threads = min(usable_cores(), _MAX_THREADS)
    first, *others = (
        slice(count * i // threads, count * (i + 1) // threads) for i in range(threads)
    )
    with ThreadPoolExecutor(threads) as pool:
        results = pool.map(work, others)
        return [work(first), *results]


def fill_blocks(work: Callable[[slice], Array], rows: int, dtype: DTypeLike) -> Array:
    """One column, of the result for each block."""
    column = np.empty(rows, dtype)

    def fill(block: slice) -> None:
        column[block] = work(block)

    deque(map_blocks(fill, rows), maxlen=0)
    return column


def gather(values: Array, rows: Ints, out: Array | None = None) -> Array:
    """Equals `values[rows]`, on several cores. `out` has their type, and may be `rows`."""
    if len(rows) <= _MIN_SHARED_BLOCKS * BLOCK_ROWS:
        return take(values, rows, out=out)
    column = np.empty(len(rows), values.dtype) if out is None else out
    map_parts(lambda part: take(values, rows[part], out=column[part]), len(rows))
    return column


def mark_used(numbers: Ints, bound: int) -> Bools:
    """Equals `np.isin(np.arange(bound), numbers)`, for numbers in that range."""
    is_used = np.zeros(bound, bool)
    if numbers.dtype == np.int32 and (native := load_extension(SWEEPS)):
        native.mark_numbers(np.ascontiguousarray(numbers), is_used)
        return is_used
    for block in blocks(len(numbers)):
        is_used[numbers[block].astype(np.intp, copy=False)] = True
    return is_used


def find_rows(test: Callable[[slice], Bools], rows: int) -> Ints:
    """Equals `np.flatnonzero` of the test of all the rows, in 32 bits."""

    def find(block: slice) -> Ints:
        found: Ints = np.flatnonzero(test(block)).astype(np.int32) + block.start
        return found

    return np.concatenate(list(map_blocks(find, rows)))
