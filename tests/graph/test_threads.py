"""Settings of the whole process are left as they were found, however threads overlap."""

import warnings

import threadpoolctl

from relax_core.learn.predictors.learners import fitting


def settings():
    blas = [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
    return blas, list(warnings.filters)


def test_of_two_fits_that_overlap_the_last_to_end_restores_blas_and_the_warnings():
    with fitting():  # Loads the libraries.
        pass
    with threadpoolctl.threadpool_limits(2):
        before, first, second = settings(), fitting(), fitting()
        first.__enter__()
        second.__enter__()
        during = settings()
        first.__exit__(None, None, None)
        assert settings() == during != before
        second.__exit__(None, None, None)
        assert settings() == before


def test_a_fit_stays_quiet_though_another_threads_forest_has_emptied_the_filters(recwarn):
    with fitting():
        warnings.resetwarnings()
        warnings.warn("it stopped early", stacklevel=1)
    assert not recwarn.list
