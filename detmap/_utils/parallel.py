"""Spread work over threads. Threads live for one call only, so a fork is safe and nothing is left running."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from numbers import Integral
from queue import SimpleQueue
from typing import Generic, TypeVar

import numpy as np

from detmap._utils.arrays import Counts, Indices
from detmap.errors import invalid_option

Item = TypeVar("Item")
Done = TypeVar("Done")

ROWS_PER_TASK = 1 << 15
TASKS_PER_THREAD = 4
CHEAP = 1 / 4  # the cost of a loop that only copies or compares
_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_pool: ContextVar["_Pool | None"] = ContextVar("thread_pool", default=None)


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Use this many threads inside the block. None changes nothing. All work inside shares one pool of threads."""
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise invalid_option("threads", threads, "a whole number from 1 up")
    token = _limit.set(threads or _limit.get())
    try:
        with _shared_pool():
            yield
    finally:
        _limit.reset(token)


@contextmanager
def _shared_pool() -> Iterator["_Pool"]:
    """Yield the pool of an enclosing block, or else a new one whose threads end with this block."""
    if (pool := _pool.get()) is not None and pool.is_open():
        yield pool
        return
    token = _pool.set(pool := _Pool())
    try:
        yield pool
    finally:
        _pool.reset(token)
        pool.close()
    pool.join()  # not after an error, so that Ctrl-C waits for no other thread's item


def thread_count() -> int:
    """Return the limit in force, or else the number of cores that this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _limit.get() or cores or 1


def row_ranges(rows: int, cost: float = 1) -> list[slice]:
    """Cut `rows` rows into ranges that are each worth one task. `cost` compares the work on a row to matching a box."""
    size = _task_size(rows, cost)
    if 0 < rows <= size:
        return [slice(0, rows)]
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def group_ranges(starts: Indices | Counts, cost: float = 1) -> list[slice]:
    """Cut groups of rows, the i-th starting at row `starts[i]`, into ranges of whole groups."""
    size = _task_size(int(starts[-1]), cost)
    cuts = np.searchsorted(starts, np.arange(size, starts[-1], size))
    bounds = sorted({0, *cuts.tolist(), len(starts) - 1})
    return list(map(slice, bounds, bounds[1:]))


def _task_size(rows: int, cost: float) -> int:
    """Return the rows per task: each thread gets several tasks, so that all finish together, but no very short ones."""
    fewest = max(int(ROWS_PER_TASK / cost), 1)
    if rows <= fewest:  # asking for the cores would take longer than the work on one small batch
        return fewest
    return max(fewest, min(rows // (TASKS_PER_THREAD * thread_count()), max(4 * fewest, ROWS_PER_TASK)))


def map_parallel(work: Callable[[Item], Done], items: Sequence[Item], rows: int | None = None) -> list[Done]:
    """Return `[work(item) for item in items]`. Use several threads, unless the total of `rows` is too small to gain."""
    if len(items) == 1:
        return [work(items[0])]
    results: list[Done] = []
    run_in_order(work, items, results.append, most_threads=len(items) if rows is None or rows >= ROWS_PER_TASK else 1)
    return results


def run_in_order(
    work: Callable[[Item], Done], items: Iterable[Item], keep: Callable[[Done], object], most_threads: int
) -> None:
    """Do `for item in items: keep(work(item))`, where only `work` runs on several threads at once.

    The calling thread works too, so it sees Ctrl-C after one item. Of several errors, the first item's is raised.
    """
    threads = min(thread_count(), most_threads) if most_threads > 1 else 1
    if threads > 1:
        _Crew(work, items, keep, threads).run()
    else:
        for item in items:
            keep(work(item))


class _Pool:
    """Threads that wait for jobs. Waking one takes a third of the time of starting one, and a call has many stages."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._in_use = 0
        self._process: int | None = os.getpid()  # None once closed

    def is_open(self) -> bool:
        """Tell whether the threads still serve. A copied context can outlive them, and a fork does not copy them."""
        return self._process == os.getpid()

    def run_together(self, job: Callable[[], None], copies: int) -> None:
        """Run `job` on the calling thread and on up to `copies` others. A copy that is too late is left out."""
        tickets = [threading.Lock() for _ in range(copies)]
        self._in_use += copies
        try:
            for ticket in tickets:
                self._jobs.put(partial(copy_context().run, _run_with_ticket, job, ticket))
            with suppress(RuntimeError):  # the system allows no more threads, so the others do the work
                while len(self._threads) < self._in_use:
                    (thread := threading.Thread(target=self._serve, daemon=True)).start()
                    self._threads.append(thread)
            job()
            for ticket in tickets:
                ticket.acquire()
        finally:
            self._in_use -= copies

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # its arrays must not outlive it
        self._jobs.put(None)  # for the next thread

    def close(self) -> None:
        self._process = None
        self._jobs.put(None)

    def join(self) -> None:
        for thread in self._threads:
            thread.join()


def _run_with_ticket(job: Callable[[], None], ticket: threading.Lock) -> None:
    if ticket.acquire(blocking=False):
        try:
            job()
        finally:
            ticket.release()


class _Crew(Generic[Item, Done]):
    """Threads that each take the next item, work on it, and then keep the results that are next in order.

    A ThreadPoolExecutor takes longer to import, and its caller must wake up to hand out and to keep every item.
    With one, `eval` on 500,000 detections took an eighth longer.
    """

    def __init__(
        self, work: Callable[[Item], Done], items: Iterable[Item], keep: Callable[[Done], object], threads: int
    ) -> None:
        self._threads = threads
        self._work = work
        self._items = iter(items)
        self._keep = keep
        self._taking, self._keeping = threading.Lock(), threading.Lock()
        self._taken = self._kept = 0
        self._waiting: dict[int, Done] = {}  # results that are not next in order yet, by item number
        self._errors: dict[int, BaseException] = {}

    def run(self) -> None:
        try:
            # The lower limit is for work that would itself spread out.
            with _shared_pool() as pool, thread_limit(thread_count() // self._threads):
                pool.run_together(self._serve, self._threads - 1)
            self._keep_finished(may_wait=True)
        except BaseException as interruption:
            self._errors[-1] = interruption  # stops the workers after their current item
        if self._errors:
            raise self._errors[min(self._errors)]

    def _serve(self) -> None:
        number = 0
        try:
            while not self._errors:
                with self._taking:
                    number = self._taken
                    self._taken += 1
                    try:
                        item = next(self._items)
                    except StopIteration:  # one that `work` raises is an error, not the end
                        return
                self._waiting[number] = self._work(item)
                self._keep_finished(may_wait=len(self._waiting) > 3 * self._threads)
        except BaseException as error:  # of any kind, or else the results would just end at this item
            self._errors[number] = error
            if isinstance(error, KeyboardInterrupt):
                raise  # without waiting for the other threads

    def _keep_finished(self, may_wait: bool) -> None:
        """Keep the results that are next in order. If another thread is doing so, wait only if `may_wait`."""
        if not self._keeping.acquire(blocking=may_wait):
            return
        try:
            while self._kept in self._waiting:
                self._keep(self._waiting.pop(self._kept))
                self._kept += 1
        except Exception as error:
            self._errors[self._kept] = error
        finally:
            self._keeping.release()
