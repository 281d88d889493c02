import numpy as np
import pytest

from relax_core.errors import Damaged
from relax_core.knowledge.table import state_pages


def made(seed):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(1, 900), rng.integers(1, 70)
    states = rng.choice([0, 1, 0.1, -1e300], (count, width))
    starts = np.array([0, *np.sort(rng.integers(count + 1, size=300)), count])
    keys = np.sort(rng.integers(-(2**63), 2**63, count))
    return keys, states, list(state_pages.pack(keys, states, starts))


@pytest.mark.parametrize("seed", range(5))
def test_pages_give_back_every_state(seed):
    keys, states, pages = made(seed)
    found = state_pages.everything(pages, states.shape[1])
    assert np.array_equal(found[0], keys) and np.array_equal(found[1], states)


def test_a_page_that_is_cut_short_is_damaged():
    _, states, pages = made(0)
    page = max(pages, key=len)
    for length in range(0, len(page), 3):
        with pytest.raises(Damaged):
            state_pages.everything([page[:length]], states.shape[1])
