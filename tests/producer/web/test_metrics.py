"""The counts of requests to score."""

import subprocess
import sys

from relax_core.errors import StoreUnavailable
from relax_producer.web.common import metrics


def away():
    raise StoreUnavailable("it is away.")


def test_the_counts_add_up_over_processes_also_when_the_store_is_away():
    other = f"from {metrics.__name__} import observe_score as o; o('b', 9, 200); o('a', 0.003, 200); o('a', 0.5, 503)"
    with metrics.shared():
        metrics.observe_score("a", 0.0009, 200)
        metrics.observe_score("a mistyped name", 0.0001, 404)
        subprocess.run([sys.executable, "-c", other], check=True)
        text = metrics.exposition(away).decode()
    found = {name: float(value) for name, value in (x.rsplit(" ", 1) for x in text.splitlines() if x[0] != "#")}
    buckets = [found[f'relax_score_seconds_bucket{{kb="a",le="{most}"}}'] for most in (0.0005, 0.001, 0.004, "+Inf")]
    assert (buckets, round(found['relax_score_seconds_sum{kb="a"}'], 6)) == ([0, 1, 2, 3], 0.5039)
    assert {name.partition("{")[2]: count for name, count in found.items() if "requests" in name} == {
        'kb="",status="404"}': 1,
        'kb="a",status="200"}': 2,
        'kb="a",status="503"}': 1,
        'kb="b",status="200"}': 1,
    }
    assert (found["relax_store_up"], "mistyped" in text) == (0, False)
