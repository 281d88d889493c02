"""Work in a second process."""

import os
import sys
import time
from functools import partial

import pytest

from relax_core import resources
from relax_core.errors import InputError
from relax_core.evaluation.second_process import in_second_process
from relax_core.graph import threads
from relax_core.graph.sweep import unwatched


@pytest.fixture(autouse=True)
def _room_for_two(monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 2)
    monkeypatch.setattr(resources, "memory", lambda: 2**32)


def where(progress):
    print("This is no answer.")
    for done in range(1000):
        progress(done, 1000)
    return os.getpid()


def thread_count(progress):
    return threads.available(), os.getpid()


def holding(data, progress):
    return os.getpid()


def refusing(progress):
    raise InputError(f"refused in {os.getpid()}")


def endless(progress):
    progress(os.getpid(), 1)
    time.sleep(600)


def test_the_result_and_the_progress_come_from_another_process():
    steps = []
    with in_second_process(where) as result:
        assert result(lambda done, total: steps.append(done)) != os.getpid()
    assert steps == list(range(0, 1000, 10))


def test_the_process_has_the_callers_thread_count(monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 37)
    with in_second_process(thread_count) as result:
        count, pid = result(unwatched)
    assert (count, pid == os.getpid()) == (37, False)


@pytest.mark.parametrize(("size", "is_here"), [(1000, False), (10**7, True)])
def test_there_is_no_second_process_without_the_memory_for_both(monkeypatch, size, is_here):
    monkeypatch.setattr(resources, "memory", lambda: 2**30 + 10**7)
    with in_second_process(partial(holding, bytes(size))) as result:
        assert (result(unwatched) == os.getpid()) == is_here


def test_an_error_is_raised_by_the_caller():
    with pytest.raises(InputError, match=f"refused in {os.getpid()}"), in_second_process(refusing) as result:
        result(unwatched)


@pytest.mark.parametrize("python", ["/no/such/python", "false"])
def test_without_a_second_process_the_caller_does_the_work(monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    with in_second_process(where) as result:
        assert result(unwatched) == os.getpid()


def test_an_interrupt_ends_the_process():
    def interrupt(pid, total):
        raise KeyboardInterrupt(pid)

    with pytest.raises(KeyboardInterrupt) as raised, in_second_process(endless) as result:
        result(interrupt)
    with pytest.raises(ProcessLookupError):
        os.kill(raised.value.args[0], 0)
