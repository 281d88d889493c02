"""The entities' states. `read`, `write` and `everything` are all that the rest knows of where they are kept.

They are in layers, each an immutable record of pages, which a key alone finds. A later layer's state takes the place
of an earlier one's, and layers are merged by size, so that their number stays near the logarithm of the entities'.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from relax_core.errors import Damaged
from relax_core.features.histories.states import Changed
from relax_core.knowledge.models.states import page_of
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import Layer
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.records import new_number
from relax_core.stores.base import Part
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

_PAGE_BYTES = 2**14  # before it is packed
_TIMES_LARGER = 2  # than all the later ones together, for a layer to be left alone


class StoredStates:
    def __init__(self, snapshot: Snapshot, widths: Mapping[str, int]) -> None:
        self._records, self._widths = snapshot.records, widths
        self._layers = snapshot.head.rows.layers if snapshot.head.rows else ()

    def read(self, part: str, keys: Array) -> Array:
        """For sorted, distinct keys. One that is unseen has zeros."""
        found, left = np.zeros((len(keys), self._widths[part])), np.arange(len(keys))
        for layer in reversed(self._layers):
            if len(left) and part in layer.pages:
                held, values = self._pages(layer, part, arrays.distinct(page_of(keys[left], layer.pages[part][1])))
                at = arrays.find(keys[left], held)
                found[left[at != NONE]], left = values[at[at != NONE]], left[at == NONE]
        return found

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
        return {part: self._pages(layer, part, np.arange(count)) for part, (_, count) in layer.pages.items()}

    def _pages(self, layer: Layer, part: str, numbers: Array) -> tuple[Array, Array]:
        pages = self._records.parts(layer.record, (numbers + layer.pages[part][0]).tolist())
        try:
            words = np.concatenate([_unpacked(page, 1 + self._widths[part]) for page in pages])
        except (ValueError, KeyError) as error:
            raise Damaged.record(layer.record) from error
        return words[:, 0].copy(), np.ascontiguousarray(words[:, 1:]).view(np.float64)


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
        starts = page_of(keys, count).searchsorted(np.arange(count + 1)).tolist()
        for number, (a, b) in enumerate(itertools.pairwise(starts), first):
            yield Part(layer.record, number, _packed(np.column_stack([keys[a:b], values[a:b].view(np.int64)])))


def _packed(words: Array) -> bytes:
    """How many entities, a bit for each half of a word that is not 0, and those. A whole number has one such half."""
    filled = (halves := words.view(np.int32)) != 0
    return b"".join([len(words).to_bytes(4, "little"), np.packbits(filled).tobytes(), halves[filled].tobytes()])


def _unpacked(page: bytes, width: int) -> Array:
    count = 2 * int.from_bytes(page[:4], "little") * width
    bits = np.frombuffer(page, np.uint8, -(-count // 8), 4)
    halves = np.zeros(count, np.int32)
    halves[np.unpackbits(bits, count=count).view(bool)] = np.frombuffer(page[4 + len(bits) :], np.int32)
    return halves.view(np.int64).reshape(-1, width)
