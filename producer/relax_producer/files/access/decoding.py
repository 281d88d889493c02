"""Turns a file's bytes into text."""

import codecs
import json
import re

from relax_core.errors import InputError

# An accented letter, a mark of punctuation or another script in UTF-8, which no Windows-1252 text has by chance.
_UTF8_LETTER = re.compile(
    rb"\xef\xbb\xbf|[\xc2-\xc5][\x80-\xbf]|[\xe2-\xf0][\x80-\xbf]{2}|(?:[\xce-\xd9][\x80-\xbf]){2}"
)
_NAME_IT = "Say what it is with {encoding}."


def decoded(data: bytes, encoding: str | None) -> str:
    """In the encoding given; or the Unicode form that the first bytes show; or Windows-1252, if it is not UTF-8."""
    unicode = json.detect_encoding(data)
    # With no byte order mark, "utf-16" leaves the order open.
    named = None if encoding and unicode.startswith(f"{codecs.lookup(encoding).name}-") else encoding
    try:
        text = data.decode(named or unicode)
    except UnicodeError as error:
        if encoding or not unicode.startswith("utf-8"):
            raise InputError(f"it is not {encoding or unicode} text.", _NAME_IT) from None
        if _UTF8_LETTER.search(data) and isinstance(error, UnicodeDecodeError):
            line = error.object.count(b"\n", 0, error.start) + 1
            cause = f"line {line} is not UTF-8, though other text in the file is."
            raise InputError(cause, "Correct that line, or name the file's encoding with {encoding}.") from None
        return decoded(data, "Windows-1252")
    if re.match(r"[^\n\0]*+\n?\0", text):
        raise InputError("it has NUL characters, so it is no text, or is UTF-16 with no byte order mark.", _NAME_IT)
    return text.removeprefix("\ufeff")


def as_utf8(data: bytes, encoding: str | None) -> bytes:
    return data if not encoding and data.isascii() and b"\0" not in data else decoded(data, encoding).encode()
