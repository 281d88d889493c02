"""The entities' states. `read`, `write` and `everything` are all that the rest knows of where they are kept.

They are in layers, each an immutable record of pages, which a key alone finds. A later layer's state takes the place
of an earlier one's, and layers are merged by size, so that their number stays near the logarithm of the entities'.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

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

_PAGE_BYTES = 2**14  # before it is packed
_TIMES_LARGER = 2  # than all the later ones together, for a layer to be left alone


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
        """How a store finds the page that has one entity's state."""
        place = (key >> 32) + 2**31
        pages = [(record, first + (place * count >> 32)) for record, first, count in self._newest_first.get(part, ())]
        return key.to_bytes(8, "little", signed=True), pages

    def write(self, draft: Draft, changed: Changed, anew: bool = False) -> None:
        """With `anew`, these are all the states, and may be of another definition."""
        kept, merged, size = [] if anew else list(self._layers), list[Layer](), _size(changed)
        while kept and kept[-1].size <= _TIMES_LARGER * size:
            merged.insert(0, kept.pop())
            size += merged[0].size
        if size := _size(changed := _latest([*map(self._whole, merged), changed])):
            counts = {part: 1 + min(v.nbytes // _PAGE_BYTES, len(v) - 1) for part, (_, v) in changed.items()}
            firsts = itertools.accumulate(counts.values(), initial=0)
            pages = dict(zip(counts, zip(firsts, counts.values(), strict=False), strict=True))
            kept.append(layer := Layer(f"entities-{new_number():x}", size, pages))
            draft.put_for_head(layer.record, _parts(layer, changed))
        draft.set_rows(layers=tuple(kept))

    def everything(self) -> Changed:
        return _latest(list(map(self._whole, self._layers)))

    def _whole(self, layer: Layer) -> Changed:
        return {
            part: state_pages.everything(self._pages(layer, part, np.arange(count)), self._widths[part])
            for part, (_, count) in layer.pages.items()
        }

    def _pages(self, layer: Layer, part: str, numbers: Array) -> list[bytes]:
        return self._records.parts(layer.record, (numbers + layer.pages[part][0]).tolist())


def _size(changed: Changed) -> int:
    return sum(keys.nbytes + values.nbytes for keys, values in changed.values())


def _latest(layers: Sequence[Changed]) -> Changed:
    found = {}
    for part in sorted({part for layer in layers for part, (keys, _) in layer.items() if len(keys)}):
        own = [layer[part] for layer in reversed(layers) if part in layer]
        if len(own) == 1:
            found[part] = own[0]
        else:
            keys, first = np.unique(np.concatenate([keys for keys, _ in own]), return_index=True)
            found[part] = keys, np.concatenate([values for _, values in own])[first]
    return found


def _parts(layer: Layer, changed: Changed) -> Iterator[Part]:
    for part, (first, count) in layer.pages.items():
        keys, values = changed[part]
        pages = state_pages.pack(keys, values, page_of(keys, count).searchsorted(np.arange(count + 1)))
        yield from (Part(layer.record, number, page) for number, page in enumerate(pages, first))
