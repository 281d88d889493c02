"""Keys are part of the stored format."""

from hashlib import blake2b

import pytest

from relax_core.knowledge.stored.keys import Keys
from relax_core.task import arrays


@pytest.mark.parametrize("most_by_hashlib", [0, 1000])
def test_a_key_and_its_check_are_the_ids_blake2_digest(monkeypatch, most_by_hashlib):
    monkeypatch.setattr(arrays, "WORTH_A_KERNEL", most_by_hashlib)
    ids = [f"{length}é😀".ljust(length, "x")[:length] for length in range(1, 400)]
    found = [key.tobytes() + check.tobytes() for key, check in zip(*Keys.of(arrays.text_column(ids)), strict=True)]
    assert found == [blake2b(id.encode(), digest_size=12).digest() for id in ids]
