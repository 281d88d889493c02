"""Times what a user waits for, beside an earlier checkout.

    python benchmarks/interfaces [--against CHECKOUT] [PATTERN...]                 every command, call and route
    python benchmarks/interfaces --first-steps [--against CHECKOUT] [PATTERN...]   what a newcomer runs first

The first runs each case of cases.py on a small and a large made-up input. A name is like "large: relax kb get daily 7",
and if a PATTERN is given, only those that match are run. Where the checkout lacks a feature, the other side is a peer,
or there is none. Commands count their start-up, and calls and routes do not. The column `first` is the first round,
before anything is cached. It ends with 1 if a case fails, or if a command, public call or route has no case.

It needs the extras test, bench and opinions, and redis-server. To fill the folder for --wheels:

    pip wheel -w WHEELS . hatchling editables; pip wheel -w WHEELS CHECKOUT
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import first_steps
from cases import CALLS, COMMANDS, ROUTES
from checkout import ROOT, Checkout
from covering import without_a_case
from inputs import Inputs
from running import Runner
from timings import Timing, in_turns, table


def everything(given: argparse.Namespace, sides: list[Checkout], is_chosen: Callable[[str], bool]) -> Iterator[Timing]:
    kinds = {Runner.command: COMMANDS, Runner.call: CALLS, Runner.route: ROUTES}
    for size in ("small", "large"):
        chosen = [(run, case) for run, cases in kinds.items() for case in cases if is_chosen(f"{size}: {case.text}")]
        if not chosen:
            continue
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            inputs = Inputs(Path(scratch, "input"), getattr(given, size), given.seed)
            runners = {side.name: stack.enter_context(Runner(side, inputs, Path(scratch, side.name))) for side in sides}
            for run, case in chosen:
                trials = {name: partial(run, runner, case) for name, runner in runners.items()}
                if case.peer:
                    trials["peer"] = partial(runners["here"].peer, case)
                yield in_turns(f"{size}: {case.text}", trials, given.rounds)


def _path(text: str) -> Path:
    return Path(text).resolve(strict=True)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="a regular expression")
    add("--against", type=_path, metavar="CHECKOUT", help="an earlier version, which takes turns with this one")
    add("--rounds", type=int, default=1, help="the table has the median of so many")
    add("--small", type=int, default=2_000, metavar="N", help="the nodes or rows of the small input")
    add("--large", type=int, default=100_000, metavar="N", help="those of the large one")
    add("--seed", type=int, default=1)
    add("--first-steps", action="store_true", help="the commands that a newcomer runs first, on the examples")
    add("--tables", type=_path, metavar="FOLDER", help="with that, also evaluate this set (see real_sets.py)")
    add("--reviews", type=_path, metavar="FILE", help="with that, also find the opinions in these reviews")
    add("--wheels", type=_path, metavar="FOLDER", help="with that, also install and run the example in a new clone")
    given = parser.parse_args()
    if missing := without_a_case(COMMANDS, CALLS, ROUTES):
        sys.exit(f"cases.py has no case for: {', '.join(missing)}")
    sides = [Checkout(name, root) for name, root in (("here", ROOT), ("earlier", given.against)) if root]
    for side in sides:
        side.run("relax-worker --warm-up", side.root)
    part = first_steps.timings if given.first_steps else everything
    found = list(part(given, sides, re.compile("|".join(given.patterns)).search))
    print(table(found))
    return not found or any(each.error for each in found)


if __name__ == "__main__":
    sys.exit(main())
