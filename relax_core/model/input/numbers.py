"""Numbers as people write them: with a decimal comma, thousands separators, a percent sign, a currency or a unit."""

import numpy as np
import polars as pl

from relax_core.model.arrays import Array
from relax_core.model.input import markers, names
from relax_core.model.input.ambiguity import choose
from relax_core.model.input.cells import PADDING
from relax_core.model.input.frame import Frame
from relax_core.model.input.layout import Layout

_NUMBER = r"^[+-]?(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+{more})({mark}\d*)?([eE][+-]?\d+)?%?$"
_GRAMMARS = {
    ".": _NUMBER.format(group="[, '’]", mark=r"\.", more=r"|[1-9]\d?(,\d\d)+,\d{3}"),
    ",": _NUMBER.format(group="[. '’]", mark=",", more=""),
}
_CURRENCY = r"\s*(\p{Sc})\s*"
_UNIT = r" ([\p{L}°][\p{L}/]{0,7})$"


def plain_numbers(frame: Frame, text: pl.Series, layout: Layout) -> pl.Series | None:
    """The numbers, if all are written as programs write them."""
    if not frame.keyed and (frame.separator == ";" or layout.decimal == ","):
        return None  # 1.500 may be a thousand and a half.
    values = text.cast(pl.Float64, strict=False)
    return values if values.null_count() == text.null_count() else None


def written_numbers(frame: Frame, at: int, text: pl.Series, layout: Layout, rows: Array | None = None) -> pl.Series:
    """The numbers in `text`, null where there is none. `rows` gives each row's position in it."""
    values, ambiguous = choose(frame, text, _readings, layout.decimal)
    if ambiguous is not None and 2 * values.count() > text.count():
        bad = ambiguous.to_numpy() if rows is None else np.append(ambiguous.to_numpy(), False)[rows]
        frame.refuse(bad, at, "which has two readings.", "Pass {decimal:,} or {decimal:.} for the decimal mark.")
    return values


def _readings(text: pl.Series) -> dict[str, pl.Series]:
    text = text.str.normalize("NFKC").str.replace("−", "-").str.replace(r"\s+%", "%")
    # Amounts in several currencies or units cannot be compared.
    for pattern in (_CURRENCY, _UNIT):
        if text.str.extract(pattern).drop_nulls().n_unique() == 1:
            text = text.str.replace(pattern, "")
    text = text.str.replace(r"^\((.*)\)$", "-$1")
    scale, readings = 1 + 99 * text.str.ends_with("%").cast(pl.Int32), {}
    for mark, grammar in _GRAMMARS.items():
        digits = text.str.replace_all(f"[^0-9eE+{mark}-]", "").str.replace(",", ".", literal=True)
        values = digits.cast(pl.Float64, strict=False) / scale
        readings[mark] = values.set(~text.str.contains(grammar).fill_null(False), None)
    return readings


def amounts(frame: Frame, at: int, layout: Layout, empty: float) -> Array:
    """A column that must hold numbers that are finite and not negative, as weights and priors do."""
    column = frame.columns[at]
    if not column.dtype.is_numeric():
        text = names.text(frame, at)
        if (values := None if layout.unknown else plain_numbers(frame, text, layout)) is None:
            text = text.str.replace_all(PADDING, "")
            text = text.set(pl.Series(markers.marked(text, ["", *layout.unknown])), None)
            if (values := plain_numbers(frame, text, layout)) is None:
                values = written_numbers(frame, at, text, layout)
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
