"""Reviews as they are published hold HTML. This leaves the text that a reader saw."""

import html
import re

_ENTITY = re.compile(r"&#?\w+;")
# An attribute must have a value, so that "a<b and c>d" is no tag.
_TAG = re.compile(r"""</?([a-z][a-z0-9]*)(?:\s+[\w:-]+\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'>]+))*\s*/?>|<!--.*?-->""", re.I)
_INLINE = {"a", "b", "i", "u", "em", "strong", "span", "font", "sub", "sup"}
_UNFIT = re.compile("[\x00-\x1f\ud800-\udfff]")
_DEEPEST = 3  # Sites escape what was escaped already, as in &amp;#34;.


def plain_text(review: str) -> str:
    """
    >>> plain_text('A &amp;#34;<b>great</b>&#34; lid.<br />R&D: 1<2')
    'A "great" lid. R&D: 1<2'
    """
    for _ in range(_DEEPEST):
        review = _ENTITY.sub(lambda entity: html.unescape(entity[0]), review)
    review = _TAG.sub(lambda tag: "" if (tag[1] or "").lower() in _INLINE else " ", review)
    return " ".join(_UNFIT.sub(" ", review).split())
