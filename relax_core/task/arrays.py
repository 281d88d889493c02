"""Array types, and operations on node ids and node pairs."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]

# No id or label may hold this character, so it can join them without escaping.
SEPARATOR = "\x1f"
NONE = -1
_NONE = np.array([NONE], np.int8)

# Below this many items, Python is quicker than waking polars' thread pool.
FEW = 2000
# Up to this many rows, a call to NumPy costs more than its arithmetic, so one kernel is quicker than several calls.
FEW_ROWS = 64
WORTH_A_KERNEL = 100_000
# One query of polars costs as much as reading this many single values, or searching for this many.
_FEW_READS, _FEW_SEARCHES = 32, 2
_RADIX_ROUNDS = 4


def text_column(values: Sequence[str | None]) -> pl.Series:
    return pl.Series("id", values, dtype=pl.String)


def join(ids: pl.Series) -> bytes:
    joined: str = SEPARATOR.join(ids.to_list()) if len(ids) < FEW else ids.str.join(SEPARATOR).item()
    return joined.encode()


def split(joined: bytes) -> pl.Series:
    if len(joined) > 50 * FEW:
        return text_column([joined.decode()]).str.split(SEPARATOR).explode()
    return text_column(joined.decode().split(SEPARATOR) if joined else [])


def take(ids: pl.Series, rows: Array) -> pl.Series:
    if len(rows) <= _FEW_READS < len(ids):
        return text_column([ids.item(row) for row in rows.tolist()])
    if max(len(ids), len(rows)) >= FEW:
        return ids.gather(rows).alias("id")
    return named(ids.to_list(), rows)


def named(names: Sequence[str | None], codes: Array) -> pl.Series:
    if len(codes) >= FEW:
        return text_column(names).gather(codes)
    return text_column([names[code] for code in codes.tolist()])


def sorting(ids: pl.Series) -> Array:
    """The order that sorts them. Python's order of code points is that of UTF-8's bytes."""
    if len(ids) < FEW:
        return np.array(sorted(range(len(ids)), key=ids.to_list().__getitem__), np.int32)
    order, tied = _sorting_by_first_bytes(ids)
    rows = np.sort(order[tied])
    order[tied] = rows[ids.gather(rows).arg_sort().to_numpy()]
    return order


def _sorting_by_first_bytes(ids: pl.Series) -> tuple[Array, Array]:
    """That order, and the places in it that are still tied. Numbers sort many times quicker than texts.

    It is a radix sort: a round's key is the rank that the rounds before gave, followed by the next few bytes.
    """
    lengths = ids.str.len_bytes().to_numpy().astype(np.int64)
    text, ends = ids.str.join("").item().encode() + bytes(8), lengths.cumsum()
    words = np.ndarray(len(text) - 7, ">u8", text, strides=1)  # one from each byte
    least, greatest = str(ids.min()).encode(), str(ids.max()).encode()
    done = next((k for k, byte in enumerate(least) if byte != greatest[k]), len(least))  # All start with these.
    order, tied, rank = np.arange(len(ids), dtype=np.int32), np.arange(len(ids)), np.zeros(len(ids), np.uint64)
    for _ in range(_RADIX_ROUNDS):
        if len(tied) < FEW:
            break
        step, rows = (64 - int(rank[-1]).bit_length()) // 8, order[tied]
        left = np.maximum(lengths[rows] - done, 0)
        kept = np.minimum(left, step).astype(np.uint64) * 8
        keys = words[ends[rows] - left] >> (64 - kept) << (8 * step - kept) | rank << 8 * step
        by_key = np.argsort(keys)
        order[tied], keys, done = rows[by_key], keys[by_key], done + step
        repeats = np.concatenate([[False], keys[1:] == keys[:-1], [False]])
        still = repeats[1:] | repeats[:-1]
        tied, rank = tied[still], np.cumsum(~repeats[:-1][still], dtype=np.uint64)
    return order, tied


def sorting_by(*keys: Array) -> Array:
    """The order that sorts by the first key, and in a tie by the next. NaN comes last."""
    if len(keys[0]) < FEW:
        return np.lexsort(keys[::-1])
    table = pl.DataFrame({str(k): key for k, key in enumerate(keys)})
    return table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy().view(np.int32)


def is_ascii(texts: pl.Series) -> bool:
    return texts.str.len_bytes().sum() == texts.str.len_chars().sum()


def longest(ids: pl.Series) -> str:
    """Nulls are passed over."""
    if len(ids) < FEW:
        return str(max(filter(None, ids.to_list()), key=len, default=""))
    found: str = ids[ids.str.len_chars().arg_max() or 0]
    return found


def locate(wanted: pl.Series, among: pl.Series) -> Array:
    """The position of each wanted id among distinct ids, or NONE."""
    if len(wanted) + len(among) < FEW:
        return positions(wanted.to_list(), among.to_list())
    numbered = among.alias("id").to_frame().with_row_index("at")
    found = wanted.alias("id").to_frame().join(numbered, on="id", how="left", maintain_order="left")
    return found["at"].cast(pl.Int32).fill_null(NONE).to_numpy(writable=True)


def search(wanted: pl.Series, ordered: pl.Series) -> Array:
    """As `locate` among sorted ids, in a time that follows the number wanted."""
    if not len(ordered):
        return np.full(len(wanted), NONE)
    if len(wanted) <= _FEW_SEARCHES and not wanted.has_nulls():
        places = ((name, bisect_left(range(len(ordered) - 1), name, key=ordered.item)) for name in wanted.to_list())
        return np.array([at if ordered.item(at) == name else NONE for name, at in places], np.int64)
    if len(wanted) + len(ordered) < FEW:
        return locate(wanted, ordered).astype(np.int64)
    at = np.minimum(ordered.search_sorted(wanted).to_numpy(), len(ordered) - 1).astype(np.int64)
    return np.where((ordered.gather(at) == wanted).to_numpy(), at, NONE)


def numbered(values: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct values as they first appear, and each row's position in them. Null is NONE."""
    if len(values) > WORTH_A_KERNEL:
        from relax_core.task import hashing

        found, codes = hashing.numbered(values)
        if not found.has_nulls():
            return found, codes
        given = found.is_not_null().to_numpy()
        return found.drop_nulls(), np.where(given, np.cumsum(given) - 1, NONE).astype(np.int32)[codes]
    at: dict[object, int] = {}
    codes = np.array([NONE if v is None else at.setdefault(v, len(at)) for v in values.to_list()], np.int32)
    return pl.Series("id", list(at), values.dtype), codes


def extended(ids: pl.Series, names: pl.Series) -> tuple[pl.Series, Array]:
    """Distinct ids with the new names after them, and the position of each name."""
    distinct, codes = numbered(ids.clone().append(names))
    return distinct, codes[len(ids) :]


def union(lists: Sequence[pl.Series]) -> tuple[pl.Series, Array]:
    """Of sorted, distinct ids: all of them in order, and the position of each, one list's after another's.

    The first list, which may be by far the longest, is not sorted again.
    """
    first, rest = lists[0].alias("id"), pl.concat([text_column([]), *lists[1:]], rechunk=True)
    new = rest.filter(search(rest, first) == NONE).unique().sort()
    before = first.search_sorted(new).to_numpy().astype(np.intp)
    order = np.insert(np.arange(len(first)), before, len(first) + np.arange(len(new)))
    ids = pl.concat([first, new], rechunk=True).gather(order)
    return ids, np.append(np.flatnonzero(order < len(first)), search(rest, ids)).astype(np.int32)


def find(keys: Array, ordered: Array) -> Array:
    """The position of each key among sorted, distinct ones, or NONE."""
    at: Array = ordered.searchsorted(keys)
    return np.where(ordered.take(at, mode="clip") == keys, at, NONE) if len(ordered) else at - 1


def positions(wanted: Sequence[str | None], among: Sequence[str]) -> Array:
    at: dict[str | None, int] = {name: i for i, name in enumerate(among)}
    return np.array([at.get(name, NONE) for name in wanted], np.int32)


def translate(codes: Array, new: Array) -> Array:
    """new[code] for each code; NONE stays NONE."""
    return np.concatenate((new, _NONE)).astype(codes.dtype)[codes]


def repeated(row: Array, count: int) -> Array:
    """(count, width) float32. Much quicker than np.tile for a few."""
    rows = np.empty((count, len(row)), np.float32)
    rows[:] = row
    return rows


def inverse(order: Array) -> Array:
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    return rank


def pair_keys(a: Array, b: Array) -> Array:
    """One sortable number for each unordered pair of nodes."""
    keys: Array = np.minimum(a, b, dtype=np.int64)
    keys <<= 32
    keys |= np.maximum(a, b)
    return keys


def pair_ends(keys: Array) -> tuple[Array, Array]:
    return np.right_shift(keys, 32, out=np.empty(keys.shape, np.int32), casting="unsafe"), keys.astype(np.int32)


def run_starts(ordered: Array) -> Array:
    """Where each run of equal values begins."""
    return _are_first(ordered).nonzero()[0]


def _are_first(ordered: Array) -> Array:
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def distinct(keys: Array) -> Array:
    ordered = np.sort(keys)
    return ordered[_are_first(ordered)]


def sum_by_key(keys: Array, values: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and the sum of each one's values."""
    if (keys[1:] > keys[:-1]).all():
        return keys, values.copy()  # They may be read-only, for which a kernel would be compiled again.
    if (values == 1).all():
        # Sorting keys alone is several times quicker than sorting their positions.
        ordered = np.sort(keys)
        again = (ordered[1:] == ordered[:-1]).nonzero()[0]
        counts = np.ones(len(keys) - len(again))
        np.add.at(counts, again - np.arange(len(again)), 1)
        return np.delete(ordered, again) if len(again) else ordered, counts
    order = np.argsort(keys)
    ordered = keys[order]
    starts = run_starts(ordered)
    return ordered[starts], np.add.reduceat(values[order], starts)


def doubled_ranks(ordered: Array, values: Array) -> Array:
    """Twice the number of `ordered` that are under each value, with a tie as a half."""
    found: Array = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return found


def hits_down(score: Array, wanted: Array) -> tuple[Array, Array, Array]:
    """Each different score from the highest down, with how many rows reach it, and how many of those are wanted."""
    order = np.argsort(-score, kind="stable")
    ends = np.append(run_starts(score[order])[1:], len(order))
    return score[order[ends - 1]], ends, np.cumsum(wanted[order])[ends - 1]


def shortest(values: Array) -> list[float]:
    """Float32 values with as few digits as tell them apart, which is how a result is written."""
    return [float(str(value)) for value in values]


def best_matches(ids: pl.Series, text: str, most: int) -> pl.Series:
    """The ids that hold the text, whatever its case and accents: itself, then as KIND:TEXT, then the shortest.

    >>> best_matches(text_column(["Josés", "Ann", "José", "user:jose"]), "jose", 3).to_list()
    ['José', 'user:jose', 'Josés']
    """

    def folded(texts: pl.Expr) -> pl.Expr:
        return texts.str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.to_lowercase()

    id, plain, wanted = pl.col("id"), pl.col("plain"), pl.select(folded(pl.lit(text))).item()
    # ASCII is much quicker to fold.
    table = ids.to_frame("id").with_columns(plain=id.str.to_lowercase() if is_ascii(ids) else folded(id))
    order = id != text, plain != wanted, ~plain.str.ends_with(f":{wanted}"), id.str.len_chars(), id
    return table.filter(plain.str.contains(wanted, literal=True)).unique("id").sort(order)["id"].head(most)
