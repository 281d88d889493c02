"""Reviews as they are published hold HTML, lists and emoji. This leaves their sentences."""

import html
import re

_ENTITY = re.compile(r"&#?\w+;")
_HIDDEN = re.compile(r"<(script|style)\b[^<>]*>[^<]*(?:<(?!/\1|\1)[^<]*)*</\1\s*>|<!--.*?-->", re.I | re.S)
_TAG = re.compile(r"""</?([a-z][a-z0-9]*)((?:\s+[\w:-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'>]+))?)*)\s*/?>""", re.I)
_INLINE = {"a", "b", "i", "u", "em", "strong", "span", "font", "sub", "sup"}
_BLOCKS = {"br", "hr", "div", "ul", "ol", "li", "table", "tr", "td", "th", "input", "img", "video", "details"}
# People end a sentence with them, and the parser takes them for nouns.
_EMOJI = re.compile("[\U0001f000-\U0001faff\u2600-\u27bf\u2b50\ufe0f\u200d]+")
_UNFIT = re.compile("[\x00-\x1f\ud800-\udfff]")
_BULLET = re.compile(r"[-*+]\s|•")
_UNFINISHED = re.compile(r"(\b(a|an|the|my|this|and|or|but|of|to|in|on|with|for|that|is|was)|[^\w)]|[.!?]\))$", re.I)
_DEEPEST = 3  # Sites escape what was escaped already, as in &amp;#34;.


def plain_text(review: str) -> str:
    """
    >>> plain_text('A &amp;#34;<b>great</b>&#34; lid<br />R&D: 1<2')
    'A "great" lid. R&D: 1<2'
    """
    for _ in range(_DEEPEST):
        review = _ENTITY.sub(lambda entity: html.unescape(entity[0]), review)
    review = _EMOJI.sub("\n", _TAG.sub(_in_place_of, _HIDDEN.sub(" ", review)))
    parts: list[str] = []
    for raw in review.splitlines():
        line = " ".join(_UNFIT.sub(" ", raw).split())
        is_item = _BULLET.match(line)
        if line := line[is_item.end() :].lstrip() if is_item else line:
            # A line break ends a sentence that has no full stop, unless the sentence plainly goes on.
            if parts and (is_item or line[0].isupper()) and not _UNFINISHED.search(parts[-1][-8:]):
                parts[-1] += "."
            parts.append(line)
    return " ".join(parts)


def _in_place_of(tag: re.Match[str]) -> str:
    name = tag[1].lower()
    if tag[2] and "=" not in tag[2] and name not in _BLOCKS:
        return tag[0]  # a<b and c>d
    return "" if name in _INLINE else "\n• " if name == "li" else "\n"
