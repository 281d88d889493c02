"""Numbers as people write them: with a decimal comma, separators, a sign behind, a currency, a scale or a unit."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from relax_core.ingest.frames import markers, names, scalars
from relax_core.ingest.frames.ambiguity import Ambiguity, TextColumn, choose
from relax_core.ingest.frames.cells import PADDING
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.time import durations
from relax_core.task.arrays import Array
from relax_core.task.columns import Notation

_NUMBER = r"^[+-]?(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+{more})({mark}\d*)?([eE][+-]?\d+)?%?$"
_GRAMMARS = {
    ".": _NUMBER.format(group="[, '’]", mark=r"\.", more=r"|[1-9]\d?(,\d\d)+,\d{3}"),
    ",": _NUMBER.format(group="[. '’]", mark=",", more=""),
}
MARKS = tuple(_GRAMMARS)
_CURRENCY = r"\s*(\p{Sc})\s*"
_SUFFIX = r"\s?[\p{L}°][\p{L}/]{0,7}\.?$"
# Accountants' ways to write a sign. 3+ is no number, but 3.00+ is.
_SIGNS = {r"^\((.*)\)$": "-$1", r"^(.*\d) ?-$": "-$1", r"^(.*\d[.,]\d+) ?\+$": "$1"}
_DEBITS, _CREDITS = {"DR", "DB", "DEBIT"}, {"CR", "CREDIT"}
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_WORDS = {"B": 1e9, "bn": 1e9, "mn": 1e6, "Mio": 1e6, "Mrd": 1e9, "Tsd": 1e3, "million": 1e6, "billion": 1e9}
_PLURAL = r"^(second|minute|hour|day|week|month|year)s$"
# These are no sign and no scale, so some cells may leave them out.
_PLAIN_UNIT = (
    "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|ILS|AED|SAR|ZAR|NGN|"
    "BRL|MXN|ARS|CLP|COP|IDR|MYR|PHP|THB|TWD|VND|BTC|ETH|k?g|[kcm]m|lbs?|°[CF]?|day|year"
)


def may_be_plain(frame: Frame, layout: Layout) -> bool:
    """If not, 1.500 may be a thousand and a half."""
    return frame.keyed or not (frame.separator == ";" or layout.decimal == ",")


def plain_numbers(frame: Frame, text: pl.Series, layout: Layout) -> pl.Series | None:
    """The numbers, if all are written as programs write them."""
    if not may_be_plain(frame, layout):
        return None
    values = text.cast(pl.Float64, strict=False)
    return values if values.null_count() == text.null_count() else None


def written_numbers(cells: TextColumn, layout: Layout) -> tuple[pl.Series, Notation]:
    """Null where a cell is no number. Durations and times of day are seconds."""
    readings, currency, factors = _readings(cells.text)
    values, marks = choose(cells, readings, _DECIMAL_MARK, layout.decimal)
    if values.count() < cells.text.count() and durations.seconds(cells.text.head(100))[0].count():
        seconds, style = durations.seconds(cells.text)
        if seconds.count() > values.count():
            return seconds, Notation(duration=style)
    marks = () if marks == MARKS else marks
    return values, Notation(conventions=marks, currency=currency, suffixes=tuple(sorted(factors.items())))


def in_notation(cells: TextColumn, notation: Notation, marks: Collection[str]) -> pl.Series:
    """More cells of a column whose notation is known. Null where a cell does not fit it."""
    if notation.duration:
        return durations.seconds(cells.text, notation.duration)[0]
    readings = {mark: values for mark, values in _readings(cells.text, notation)[0].items() if mark in marks}
    return choose(cells, readings, _DECIMAL_MARK, None).values


def one_in_notation(text: str, notation: Notation, mark: str) -> float | None:
    """The same for the common forms, a hundred times quicker. None leaves the cell to `in_notation`."""
    if notation.duration:
        return None
    text, factor = text.replace(notation.currency, "", 1).strip(), 1.0
    if suffixes := [each for each in notation.suffixes if each[0] and text.endswith(each[0])]:
        suffix, factor = max(suffixes, key=lambda each: len(each[0]))
        text = text.removesuffix(suffix)
    if not (text.isascii() and text.removesuffix("%")[-1:].isdigit() and re.match(_GRAMMARS[mark], text)):
        return None
    try:
        value = float(re.sub(f"[^0-9eE+{mark}-]", "", text).replace(",", ".")) / (100 if text[-1] == "%" else 1)
    except ValueError:
        return None
    return (abs(value) if factor < 0 else value) * factor


def has_same_units(own: Notation, known: Notation) -> bool:
    """Whether the currency and the suffixes that a column was read with mean the same in a known notation."""
    factors = _extended(dict(known.suffixes) or {"": 1.0}, {suffix for suffix, _ in own.suffixes})
    return len({own.currency, known.currency} - {""}) < 2 and set(own.suffixes) <= factors.items()


def _readings(text: pl.Series, known: Notation | None = None) -> tuple[dict[str, pl.Series], str, dict[str, float]]:
    """The values under each decimal mark; the currency; and what each suffix multiplies by."""
    if known is None and (few := _readings_of_few(text)):
        return few
    text = text.str.normalize("NFKC").str.replace("−", "-").str.replace(r"\s+%", "%")
    # Amounts in several currencies cannot be compared.
    signs = text.str.extract(_CURRENCY).drop_nulls().unique()
    if currency := (known and known.currency) or (signs[0] if len(signs) == 1 else ""):
        text = text.str.replace(rf"\s*{pl.escape_regex(currency)}\s*", "")
    text, factor, factors = _without_suffixes(text.str.replace(r"^(DR|CR) (.*)", "$2 $1"), bool(currency), known)
    if text.str.contains(r"[)+-]$").any():
        for pattern, usual in _SIGNS.items():
            text = text.str.replace(pattern, usual)
    scale, readings = 1 + 99 * text.str.ends_with("%").cast(pl.Int32), {}
    for mark, grammar in _GRAMMARS.items():
        digits = text.str.replace_all(f"[^0-9eE+{mark}-]", "").str.replace(",", ".", literal=True)
        values = digits.cast(pl.Float64, strict=False) / scale
        if factor is not None:  # -40 DR says its sign twice.
            values = values.abs().zip_with(factor < 0, values) * factor
        readings[mark] = values.set(~text.str.contains(grammar).fill_null(False), None)
    return readings, currency, factors


def _readings_of_few(text: pl.Series) -> tuple[dict[str, pl.Series], str, dict[str, float]] | None:
    """A short cut, if each cell is digits and marks, perhaps after one common currency."""
    if len(text) > scalars.FEW_ROWS or not all(cell and re.fullmatch(r"[$€£]?-?[0-9.,]*[0-9]", cell) for cell in text):
        return None
    if len(signs := {cell[0] for cell in text} & set("$€£")) > 1:
        return None
    notation = Notation(currency="".join(signs))
    found = {mark: [one_in_notation(cell, notation, mark) for cell in text] for mark in MARKS}
    return {mark: pl.Series(values, dtype=pl.Float64) for mark, values in found.items()}, notation.currency, {}


_DECIMAL_MARK = Ambiguity(
    "decimal",
    lambda text: _readings(text)[0],
    "which has two readings.",
    "Pass {decimal:,} or {decimal:.} for the decimal mark.",
)


def _without_suffixes(
    text: pl.Series, money: bool, known: Notation | None
) -> tuple[pl.Series, pl.Series | None, dict[str, float]]:
    """The cells without the words after their numbers, if those are understood; and each cell's and word's factor."""
    bare = text.str.replace(_SUFFIX, "")
    suffix = text.str.strip_prefix(bare)
    # A zero needs no unit.
    found = suffix.filter(bare.str.contains(r"\d[)%]?$") & ((suffix != "") | bare.str.contains("[1-9]"))).unique()
    if known:
        factors = _extended(dict(known.suffixes) or {"": 1.0}, set(found))
    else:
        factors = (_factors(set(found)) if any(found) else None) or {}
        # In 512B and 4.0K the B is a byte. It is a billion in money, with a fraction, or beside plain numbers.
        if 1e9 in (factors.get("B"), factors.get(" B")) and not (
            money or "" in factors or text.str.contains(r"[.,]\d+ ?B$").any()
        ):
            factors = {}
    if not factors:
        return text, None, {}
    return bare.zip_with(suffix.is_in(list(factors)), text), suffix.replace_strict(factors, default=1.0), factors


def _extended(known: Mapping[str, float], suffixes: set[str]) -> dict[str, float]:
    """With each new suffix that would have left the meaning of the known ones as it is."""
    factors, by_word = dict(known), {suffix.strip(" ."): factor for suffix, factor in known.items()}
    for suffix in suffixes - known.keys():
        if (word := suffix.strip(" .")) in by_word:
            factors[suffix] = by_word[word]
        elif (together := _factors({*known, suffix})) and known.items() <= together.items():
            factors[suffix] = together[suffix]
    return factors


def _factors(suffixes: set[str]) -> dict[str, float] | None:
    """None unless the suffixes are debits and credits, one unit, or one unit at several scales. "" is no suffix."""
    words = {suffix: re.sub(_PLURAL, r"\1", suffix.strip(" .")) for suffix in suffixes}
    used = set(words.values())
    marks = {word.upper() for word in used}
    if marks <= {"", *_DEBITS, *_CREDITS} and used != {"", "Cr"}:  # Those may be crores.
        # Where only credits are marked, as on a card's statement, they are the negative ones.
        negative = _CREDITS if "" in marks and not marks & _DEBITS else _DEBITS
        return {suffix: -1.0 if word.upper() in negative else 1.0 for suffix, word in words.items()}
    unit = min(used - {""}, key=lambda word: (len(word), word))
    if used == {unit} and unit in ("w", "d", "h", "m", "s"):  # 400m is 400, whether of metres or of minutes.
        return dict.fromkeys(suffixes, 1.0)
    # With no space before it, another letter is apt to be part of a code, as in 12A.
    spaced = all(suffix.startswith(" ") for suffix in suffixes - {""})
    if spaced and (used == {unit} or (used == {"", unit} and re.fullmatch(_PLAIN_UNIT, unit))):
        return dict.fromkeys(suffixes, 1.0)
    for base in ("", unit, unit[1:], unit[2:]):
        scales = {base: 1.0} | {scale + base: factor for scale, factor in _SCALES.items()}
        # B is a billion only beside another scale.
        scales |= _WORDS if not base and used != {"", "B"} else {}
        if len(used) > 1 and used <= scales.keys():
            return {suffix: float(scales[word]) for suffix, word in words.items()}
    return None


def amounts(frame: Frame, at: int, layout: Layout, empty: float) -> Array:
    """A column that must hold numbers that are finite and not negative, as weights and priors do."""
    column = frame.columns[at]
    if not column.dtype.is_numeric():
        text = names.text(frame, at)
        if (values := None if layout.unknown else plain_numbers(frame, text, layout)) is None:
            text = text.str.replace_all(PADDING, "")
            text = text.set(pl.Series(markers.marked(text, ["", *layout.unknown])), None)
            if (values := plain_numbers(frame, text, layout)) is None:
                values = written_numbers(TextColumn(frame, at, text), layout)[0]
                fix = "Correct it, or name it with {unknown} if it means empty."
                frame.refuse(values.is_null() & text.is_not_null(), at, "which is not a number like the others.", fix)
        column = values
    elif layout.unknown:
        column = column.set(pl.Series(markers.marked(column, layout.unknown)), None)
    found = column.cast(pl.Float64).to_numpy(writable=True)
    gap = column.is_null().to_numpy() if column.has_nulls() else np.zeros(len(found), bool)
    fix = "Correct it; or, if it is a signed rating or the like, make it a column with {use}."
    frame.refuse(found < 0, at, "and must not be negative.", fix, use=frame.headers[at])
    frame.refuse(~(np.isfinite(found) | gap), at, "and must be a finite number. Correct it.")
    found[gap] = empty
    return found
