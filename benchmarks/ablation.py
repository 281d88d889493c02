"""What each part of `auto` adds: the figure on each set with that part taken out, less the figure with it.

    python benchmarks/ablation.py FOLDER... [--parts NAME...]

A name is a part below, or a pattern for views, such as "graph.*". real_sets.py gives the folders' layout.
A set is not run again for a view that it never made.
"""

import argparse
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatch
from pathlib import Path
from unittest.mock import patch

import numpy as np

from real_sets import RealSet
from relax_core.learn import views
from relax_core.learn.objectives import classes, stacking
from relax_core.learn.stack import blend, past
from relax_core.learn.stack.calibration import Calibration

PARTS = {
    "calibration": lambda: patch.object(Calibration, "apply"),
    "earlier tasks' scores": lambda: patch.object(blend, "pooled", lambda own, *_: [own]),
    "fitted weights": lambda: patch.object(blend, "FEWEST_TO_FIT", 10**9),
    "far nodes": lambda: patch.object(classes, "_graphs", lambda *_: []),
    "trust in memory": lambda: patch.object(past, "trust", lambda *_: 1.0),
    "once known": lambda: patch.object(past, "once_known", lambda *_: None),
}


@contextmanager
def without_views(pattern: str, made: set[str]) -> Iterator[None]:
    def watched(*arguments):
        made.update((context := with_views(*arguments)).earlier)
        return context

    kept, with_views = tuple(view for view in views.every() if not fnmatch(view.id, pattern)), stacking.with_views
    with patch.object(views, "every", lambda: kept), patch.object(stacking, "with_views", watched):
        yield


def without(part: str) -> AbstractContextManager[object]:
    return PARTS[part]() if part in PARTS else without_views(part, set())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--parts", nargs="*")
    parser.add_argument("--splits", type=int, help="of a set with no memory, run only this many")
    arguments = parser.parse_args()
    sets = [RealSet.read(folder) for folder in arguments.folders]
    sets = [real if real.tasks[0][0].kb else real._replace(tasks=real.tasks[: arguments.splits]) for real in sets]

    def row(name: str, figures: np.ndarray) -> None:
        cells = " ".join(f"{figure:7.2f}" for figure in figures[:, 0])
        print(
            f"{name:32} {cells} {figures[:, 0].mean():7.2f} {np.ma.masked_invalid(figures[:, 1]).mean() or 0:11.2f}",
            flush=True,
        )

    print(" " * 32, *(f"{real.name:>7.7}" for real in sets), "   mean calibration")
    made, whole = [set() for _ in sets], np.empty((len(sets), 2))
    for k, real in enumerate(sets):
        with without_views("", made[k]):
            whole[k] = np.array(real.score(), float)
    row("all parts", whole)
    for part in [*sorted(set().union(*made)), *PARTS] if arguments.parts is None else arguments.parts:
        figures = whole.copy()
        with without(part):
            for k, real in enumerate(sets):
                if part in PARTS or any(fnmatch(name, part) for name in made[k]):
                    figures[k] = np.array(real.score(), float)
        row(part, figures - whole)


if __name__ == "__main__":
    main()
