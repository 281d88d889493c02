"""One line on standard error, with the stages under way, a bar and the time. It leaves nothing behind.

A thread draws it, so that no step has to report to be seen. That thread does without rich, since importing a
library while the command imports others could deadlock.
"""

import itertools
import os
import sys
import threading
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from relax_core.progress.stages import Stage, doing, under_way

FIRST_SECONDS, _FRAME_SECONDS = 0.5, 0.1
_BAR, _USUAL_COLUMNS = 20, 80
_FANCY, _PLAIN = ("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "━", "─"), ("|/-\\", "#", ".")
_lock = threading.Lock()
_drawn = _pauses = 0  # how many columns are to be erased; how many callers are inside `paused`
_ended = threading.Event()


@contextmanager
def shown(what: str) -> Iterator[None]:
    """On a terminal, once the work has taken a moment."""
    global _ended
    doing(what)
    if sys.stderr and sys.stderr.isatty():
        _ended = threading.Event()
        threading.Thread(target=_draw, args=(_ended,), name="progress", daemon=True).start()
    try:
        yield
    finally:
        end()


def end() -> None:
    with paused():
        _ended.set()


@contextmanager
def paused() -> Iterator[None]:
    """For writing anything that may reach the terminal."""
    global _pauses
    with _lock:
        _pauses += 1
        if _drawn:
            _write("")
    try:
        yield
    finally:
        with _lock:
            _pauses -= 1


def text_of(stages: Sequence[Stage], seconds: float, columns: int, encoding: str) -> str:
    """The bar is that of the innermost stage that has steps left. It never fills the last column, which would wrap."""
    frames, full, empty = _FANCY if encoding.lower().startswith("utf") else _PLAIN
    after = f" {int(seconds) // 60}:{int(seconds) % 60:02}"
    for done, most in (stage.steps for stage in reversed(stages)):
        if done < most:
            after = f" {(full * (_BAR * done // most)).ljust(_BAR, empty)} {100 * done // most:2}%{after}"
            break
    what = f"{frames[int(seconds / _FRAME_SECONDS) % len(frames)]} " + ": ".join(stage.what for stage in stages)
    # Users' text must not steer the terminal.
    what = "".join(c if c.isprintable() else "?" for c in what.encode(encoding, "replace").decode(encoding))
    return _cut(_cut(what, columns - 1 - len(after)) + after, columns - 1)


def _draw(ended: threading.Event) -> None:
    start, wait = time.monotonic(), FIRST_SECONDS
    while not ended.wait(wait):
        wait, columns = _FRAME_SECONDS, _USUAL_COLUMNS
        with suppress(OSError):
            columns = os.get_terminal_size(2).columns or columns
        with _lock:
            if not (_pauses or ended.is_set() or _is_in_the_background()):
                _write(text_of(under_way.copy(), time.monotonic() - start, columns, sys.stderr.encoding))


def _write(text: str) -> None:
    """Over the last line. Spaces erase on any terminal, even one that knows no escape codes."""
    global _drawn
    width = sum(map(_width, text))
    with suppress(OSError):  # The terminal has gone, and the work may go on.
        sys.stderr.write(f"\r{text}{' ' * (_drawn - width)}\r")
        sys.stderr.flush()
    _drawn = width


def _is_in_the_background() -> bool:
    with suppress(OSError, AttributeError):  # It is not the controlling terminal, or this is Windows.
        return os.tcgetpgrp(2) != os.getpgrp()
    return False


def _width(character: str) -> int:
    return 1 + (unicodedata.east_asian_width(character) in "WF")


def _cut(text: str, columns: int) -> str:
    return text[: sum(end <= columns for end in itertools.accumulate(map(_width, text)))]
