"""The entities' states. Only this file knows where the head keeps them.

They are in layers, each an immutable record of pages, which a key alone finds. A later layer's state takes the place
of an earlier one's, and layers are merged by size, so that their number stays near the logarithm of the entities'.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from relax_core.features.histories.states import Changed
from relax_core.knowledge.models.states import page_of
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import Layer
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table import state_pages
from relax_core.knowledge.table.records import new_number
from relax_core.stores.base import Part
from relax_core.stores.journal import Sought
from relax_core.task import arrays
from relax_core.task.arrays import Array

# Before they are packed. Large pages are quicker to write. Of a large layer, a join reads a page for each entity.
_PAGE_BYTES, _SMALL_PAGE_BYTES, _LARGE_LAYER = 2**14, 2**11, 2**25
_TIMES_LARGER = 2  # than all the later ones together, for a layer to be left alone
_BYTES_AT_ONCE = 2**24  # of a merge
_Keyed = tuple[Array, Array]


class StoredStates:
    def __init__(self, snapshot: Snapshot, widths: Mapping[str, int]) -> None:
        self._records, self._widths = snapshot.records, widths
        self._layers = snapshot.head.rows.layers if snapshot.head.rows else ()
        self._newest_first = {
            part: [(layer.record, *layer.pages[part]) for layer in reversed(self._layers) if part in layer.pages]
            for part in widths
        }

    def read(self, part: str, keys: Array) -> Array:
        """For sorted, distinct keys. One that is unseen has zeros."""
        found, left = np.zeros((len(keys), self._widths[part])), np.arange(len(keys))
        for layer in reversed(self._layers):
            if len(left) and part in layer.pages:
                numbers = arrays.distinct(page := page_of(keys[left], layer.pages[part][1]))
                pages = self._pages(layer, part, numbers)
                left = left[~state_pages.unpack(pages, numbers.searchsorted(page), keys[left], found, left)]
        return found

    def sought(self, part: str, key: int) -> Sought:
        """How a store finds one entity's state."""
        place = (key >> 32) + 2**31
        pages = [(record, first + (place * count >> 32)) for record, first, count in self._newest_first.get(part, ())]
        return key.to_bytes(8, "little", signed=True), pages, state_pages.most_bytes(self._widths[part])

    def write(self, draft: Draft, changed: Changed, anew: bool = False) -> None:
        """With `anew`, these are all the states, and may be of another definition."""
        kept, merged, size = [] if anew else list(self._layers), list[Layer](), _size(changed)
        while kept and kept[-1].size <= _TIMES_LARGER * size:
            merged.insert(0, kept.pop())
            size += merged[0].size
        page_bytes = _SMALL_PAGE_BYTES if size > _LARGE_LAYER else _PAGE_BYTES
        record, pages, slices, size = (
            f"entities-{new_number():x}",
            dict[str, tuple[int, int]](),
            1 + size // _BYTES_AT_ONCE,
            0,
        )
        for part in self._parts(merged, changed):
            first, each = sum(count for _, count in pages.values()), 0
            for number in range(slices):
                keys, values = self._merged(merged, changed, part, number, slices)
                # Keys are hashes, so every slice is about as large as the first.
                each = each or 1 + min(values.nbytes // page_bytes, len(keys))
                starts = page_of(keys, each * slices).searchsorted(np.arange(each + 1) + number * each)
                packed = enumerate(state_pages.pack(keys, values, starts), first + number * each)
                draft.put_for_head(record, (Part(record, *page) for page in packed))
                size += keys.nbytes + values.nbytes
            pages[part] = first, each * slices
        draft.set_rows(layers=(*kept, Layer(record, size, pages)) if pages else tuple(kept))

    def everything(self) -> Changed:
        return {part: self._merged(self._layers, {}, part, 0, 1) for part in self._parts(self._layers, {})}

    @staticmethod
    def _parts(layers: Sequence[Layer], changed: Changed) -> list[str]:
        held = {part for layer in layers for part in layer.pages}
        return sorted(held | {part for part, (keys, _) in changed.items() if len(keys)})

    def _merged(self, layers: Sequence[Layer], changed: Changed, part: str, number: int, slices: int) -> _Keyed:
        """The latest states in one of so many equal ranges of keys."""
        found = [changed[part]] if part in changed else []
        for layer in (layer for layer in reversed(layers) if part in layer.pages):
            count = layer.pages[part][1]
            numbers = np.arange(number * count // slices, -(-(number + 1) * count // slices))
            found.append(state_pages.everything(self._pages(layer, part, numbers), self._widths[part]))
        within = [slice(*page_of(keys, slices).searchsorted([number, number + 1])) for keys, _ in found]
        found = [(keys[some], values[some]) for (keys, values), some in zip(found, within, strict=True)]
        if len(found) == 1:
            return found[0]
        keys, first = np.unique(np.concatenate([keys for keys, _ in found]), return_index=True)
        return keys, np.concatenate([values for _, values in found])[first]

    def _pages(self, layer: Layer, part: str, numbers: Array) -> list[bytes]:
        return self._records.parts(layer.record, (numbers + layer.pages[part][0]).tolist())


def _size(changed: Changed) -> int:
    return sum(keys.nbytes + values.nbytes for keys, values in changed.values())
