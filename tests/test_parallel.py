import contextvars
import os
import threading
import time
from itertools import chain

import pytest

from detmap._utils import parallel


def test_results_are_kept_in_order_whichever_finishes_first():
    with parallel.thread_limit(4):
        assert parallel.map_parallel(lambda item: time.sleep(-item % 3 / 1000) or item, range(60)) == list(range(60))


def test_of_several_errors_the_first_items_is_raised():
    def work(item):
        time.sleep(0.02 if item == 0 else 0)
        raise KeyError(item)

    with parallel.thread_limit(4), pytest.raises(KeyError, match="0"):
        parallel.map_parallel(work, range(9))


def test_work_that_runs_out_of_an_iterator_does_not_end_the_items_quietly():
    with parallel.thread_limit(2), pytest.raises(StopIteration):
        parallel.map_parallel(lambda item: next(iter(range(item))), [1, 0, 1])


def test_an_interruption_leaves_the_other_items_undone():
    started = []

    def work(item):
        started.append(item)
        time.sleep(0.001)
        if threading.get_ident() == threading.main_thread().ident:
            raise KeyboardInterrupt

    with parallel.thread_limit(2), pytest.raises(KeyboardInterrupt):
        parallel.map_parallel(work, range(100_000))
    assert len(started) < 10_000


def test_the_stages_of_a_call_share_their_threads_which_end_with_it():
    def thread_of(item):
        meeting.wait(timeout=60)
        return threading.current_thread()

    meeting = threading.Barrier(3)
    with parallel.thread_limit(3):
        first, second = (set(parallel.map_parallel(thread_of, range(3))) for _ in range(2))
    assert first == second
    assert [thread for thread in first if thread.is_alive()] == [threading.current_thread()]


def test_work_that_spreads_out_itself_gets_its_share_of_the_threads():
    meeting = threading.Barrier(6)

    def spread(item):
        return parallel.map_parallel(lambda _: meeting.wait(timeout=60), range(3))

    with parallel.thread_limit(6):
        assert sorted(chain(*parallel.map_parallel(spread, range(2)))) == list(range(6))


def threads_that_meet(count):
    """Return the threads of work that ends only if `count` of them take part."""
    meeting = threading.Barrier(count)
    return set(parallel.map_parallel(lambda _: (meeting.wait(timeout=20), threading.current_thread())[1], range(count)))


def test_a_context_that_outlives_its_call_gets_threads_of_its_own():
    with parallel.thread_limit(2):
        threads_that_meet(2)
        context = contextvars.copy_context()  # as asyncio does for a callback

    assert len(context.run(threads_that_meet, 2)) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_that_is_forked_during_a_call_gets_threads_of_its_own():
    with parallel.thread_limit(2):
        threads_that_meet(2)
        if not (child := os.fork()):  # as the executor of `evaluate_shards` may do
            try:
                os._exit(sum(thread.is_alive() for thread in threads_that_meet(2)) - 1)
            finally:
                os._exit(1)

    assert os.waitpid(child, 0)[1] == 0


def test_the_work_is_done_even_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with parallel.thread_limit(4):
        assert parallel.map_parallel(str, range(3)) == ["0", "1", "2"]


def test_another_threads_error_is_raised_even_if_it_is_no_exception():
    def work(item):
        meeting.wait(timeout=60)
        if threading.current_thread() is not caller:
            raise SystemExit

    meeting, caller = threading.Barrier(2), threading.current_thread()
    with parallel.thread_limit(2), pytest.raises(SystemExit):
        parallel.map_parallel(work, range(2))
