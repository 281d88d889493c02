"""Looking ids up gives the same by each of its ways, which depend on how many there are."""

import numpy as np
import pytest

from relax_core.task import arrays


@pytest.mark.parametrize("size", [1, 2, 40, 2500])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 33, 2100])
def test_search_and_take_agree_with_lists(size, count):
    rng = np.random.default_rng([size, count])
    every = sorted(f"{'aZé😀～'[k % 5]}{k}" for k in range(size + 2))
    for held in (every[1:-1], every[::2]):
        ids = arrays.text_column(held[:1]).append(arrays.text_column(held[1:]))
        place = {name: at for at, name in enumerate(held)}
        for first in (every[0], every[-1], held[0], held[-1], None):
            wanted = [first, *rng.choice(every, count).tolist()][:count]
            found = arrays.search(arrays.text_column(wanted), ids)
            assert found.tolist() == [place.get(name, arrays.NONE) for name in wanted]
        rows = rng.integers(-1, len(held), size=count)
        assert arrays.take(ids, rows).to_list() == [held[row] for row in rows]
