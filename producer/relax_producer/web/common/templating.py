"""Fills the templates, which escape all text."""

import re
from datetime import datetime
from functools import lru_cache
from os.path import commonprefix
from typing import Any

import jinja2
from markupsafe import Markup, escape
from rich import filesize

from relax_core.ingest.values.reading import counted

_LONGEST_WORD, _CACHED_PARTS = 16, 1024


def percent(share: float | None) -> str:
    """Rounding makes nothing certain, or impossible.

    >>> percent(0.999), percent(1), percent(0.001), percent(0.25)
    ('>99%', '100%', '<1%', '25%')
    """
    if share is None:
        return "–"
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def shortened(text: str, most: int) -> str:
    """Both ends stay, since ids often differ only in the last characters.

    >>> shortened("account:100042", 9)
    'acco…0042'
    """
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def _unbroken(text: str) -> Markup:
    """Keeps each word on one line, unless it is too long for a phone. A table would otherwise squeeze it apart.

    >>> print(_unbroken("R&D " + 20 * "x"))
    <span class="whole">R&amp;D</span> xxxxxxxxxxxxxxxxxxxx
    """
    words = zip(text.split(" "), str.split(escape(text), " "), strict=True)
    whole = [f'<span class="whole">{safe}</span>' if len(word) <= _LONGEST_WORD else safe for word, safe in words]
    return Markup(" ".join(whole))


def _unbroken_at_hyphens(text: str) -> str:
    """For a sentence, whose lines otherwise end between words.

    >>> print(_unbroken_at_hyphens("A&B on 2026-05-10."))
    A&amp;B on <span class="whole">2026-05-10.</span>
    """
    if "-" not in text:
        return text
    return Markup(" ").join(_unbroken(word) if "-" in word else word for word in text.split(" "))


def _with_code(text: str) -> Markup:
    """
    >>> print(_with_code("See `a<b`."))
    See <code>a&lt;b</code>.
    """
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _told_apart(texts: list[str], most: int) -> list[str]:
    """Shortened. Those that would then be the same keep the place where they differ from the most similar.

    >>> _told_apart(["device-17-of-the-shop", "device-18-of-the-shop", "account:100042"], 9)
    ['…-17-of-…', '…-18-of-…', 'acco…0042']
    """
    found = [shortened(text, most) for text in texts]
    for k in [k for k, short in enumerate(found) if found.count(short) > 1]:
        shared = max(len(commonprefix([texts[k], other])) for other in texts[:k] + texts[k + 1 :])  # noqa: RUF071
        found[k] = f"…{texts[k][max(shared - 2, 0) :][: most - 2]}…"
    return found


def _short_number(number: int) -> str:
    """
    >>> _short_number(300), _short_number(1500), _short_number(2_000_000)
    ('300', '1.5k', '2M')
    """
    size, suffix = next(each for each in ((10**6, "M"), (1000, "k"), (1, "")) if each[0] <= max(number, 1))
    return f"{number / size:g}{suffix}"


def _when(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def _duration(seconds: float) -> str:
    size, unit = next(
        each for each in ((86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")) if each[0] <= max(seconds, 1)
    )
    return counted(round(seconds / size), unit)


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("relax_producer.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals["cache"] = lru_cache(_CACHED_PARTS)  # for macros that draw the same thing many times
_environment.policies["json.dumps_kwargs"] = {}  # With any option, each call makes an encoder.
_environment.filters |= {
    "percent": percent,
    "number": "{:,}".format,
    "short_number": _short_number,
    "counted": counted,
    "shortened": shortened,
    "unbroken": _unbroken,
    "unbroken_at_hyphens": _unbroken_at_hyphens,
    "with_code": _with_code,
    "told_apart": _told_apart,
    "when": _when,
    "duration": _duration,
    "bytes": filesize.decimal,
    "sentence": lambda text: text[:1].upper() + text[1:],
}


def render(template: str, /, **values: Any) -> str:
    return _environment.get_template(template).render(**values)
