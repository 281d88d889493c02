"""What a newcomer runs first: the commands of the README and the guides, on the examples and on data that you give."""

import shlex
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from checkout import ROOT, Checkout, seconds
from speed import write_real
from timings import Timing, in_turns

_WEEK = "week.csv --nodes week_owners.csv --nodes week_services.csv --task-column day --kb week"
_FRAUD = "fraud/log.csv --nodes fraud/accounts.csv --nodes fraud/cases.csv"
_FRAUD += " --time-column time --every day --rank fraud --kb shop"
# The last command of each is timed.
_ON_EXAMPLES = {
    "week report": [f"relax report {_WEEK}"],
    "week label": [f"relax label {_WEEK} -o labels.csv"],
    "fraud label": [f"relax label {_FRAUD} --top 20 -o queues.csv"],
    "fraud evaluate": [f"relax evaluate {_FRAUD} --fixed days_open --score amount"],
    "fraud report": [f"relax report {_FRAUD}"],
    "kb get": [f"relax label {_WEEK}", "relax kb get week svc12"],
}
_NOT_IN_A_CLONE = shutil.ignore_patterns(".git", ".venv", "__pycache__", ".*_cache", ".hypothesis", "relax.db*")


def timings(given: Namespace, sides: list[Checkout], is_chosen: Callable[[str], bool]) -> Iterator[Timing]:
    cases = {name: partial(_commands, lines, _copy_examples) for name, lines in _ON_EXAMPLES.items()}
    if given.tables:
        lines = ["relax evaluate edges.parquet --nodes nodes.parquet"]
        cases[f"{given.tables.name} evaluate"] = partial(_commands, lines, partial(write_real, given.tables))
    if given.reviews:
        lines = [f"relax opinions {shlex.quote(str(given.reviews))} -o opinions.csv"]
        cases["opinions"] = partial(_commands, lines, _copy_examples)
    if given.wheels:
        cases["bootstrap example"] = partial(_bootstrap, given.wheels)
    for name in filter(is_chosen, cases):
        trials = {side.name: partial(_in_new_folder, cases[name], side) for side in sides}
        yield in_turns(name, trials, given.rounds)


def _in_new_folder(case: Callable[[Checkout, Path], float], side: Checkout) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return case(side, Path(folder))


def _copy_examples(folder: Path) -> None:
    shutil.copytree(ROOT / "examples", folder, ignore=_NOT_IN_A_CLONE, dirs_exist_ok=True)


def _commands(lines: list[str], write_input: Callable[[Path], None], side: Checkout, folder: Path) -> float:
    write_input(folder)
    return [side.run(line, folder) for line in lines][-1]


def _bootstrap(wheels: Path, side: Checkout, folder: Path) -> float:
    """Installing and compiling count. Downloading does not, since the packages come from a folder."""
    clone = shutil.copytree(side.root, folder / "clone", ignore=_NOT_IN_A_CLONE)
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels), "UV_OFFLINE": "1", "UV_FIND_LINKS": str(wheels)}
    environment = side.environment(XDG_CACHE_HOME=str(folder / "cache"), **offline)
    for name in ("PYTHONPATH", "NUMBA_CACHE_DIR"):
        environment.pop(name, None)
    return seconds([Path(sys.executable).resolve(), "bootstrap.py", "example"], clone, environment)
