import threading
import time
from contextlib import closing

import pytest

from bandwise.parallel import Cancelled, take_turns, waiting


def test_threads_take_turns_and_overlap_only_while_they_wait():
    running, most, all_waiting = [], [], threading.Barrier(4, timeout=20)

    def work(item):
        for _ in range(3):
            running.append(item)
            time.sleep(0.002)
            most.append(len(running))
            running.remove(item)
            with waiting():
                all_waiting.wait()
        return -item

    assert sorted(take_turns(work, range(8), 4)) == list(range(-7, 1))
    assert set(most) == {1}


def test_closing_cancels_the_calls_under_way_and_starts_no_more():
    started, cancelled, both = [], [], threading.Barrier(2, timeout=20)

    def work(item):
        started.append(item)
        try:
            if item < 2:
                with waiting():
                    both.wait()
            while item:
                with waiting():
                    time.sleep(0.001)
        except Cancelled:
            cancelled.append(item)
            raise

    with closing(take_turns(work, range(50), 2)) as results:
        next(results)
    assert set(started) <= {0, 1, 2}
    assert sorted(cancelled) == sorted(started)[1:]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(take_turns(lambda item: 1 / item, [1, 0, 2], 2))
