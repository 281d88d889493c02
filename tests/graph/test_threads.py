"""BLAS's thread count is left as it was found, however threads overlap."""

import threadpoolctl

from relax_core.graph import threads


def counts():
    return [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]


def test_of_two_fits_that_overlap_the_last_to_end_restores_blas():
    with threadpoolctl.threadpool_limits(2):
        before, first, second = counts(), threads.alone(), threads.alone()
        first.__enter__()
        second.__enter__()
        during = counts()
        first.__exit__(None, None, None)
        assert counts() == during != before
        second.__exit__(None, None, None)
        assert counts() == before


def test_work_on_the_pool_may_share_out_work_of_its_own(monkeypatch):
    monkeypatch.setattr(threads, "_count", 2)
    sums = threads.each(lambda k: threads.in_background(lambda: sum(threads.each(abs, [k, -k])))(), range(4))
    assert sums == [0, 2, 4, 6]
