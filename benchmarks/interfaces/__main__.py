"""Times what a user waits for, beside an earlier checkout.

    python benchmarks/interfaces --first-steps [--against CHECKOUT] [--rounds N] [PATTERN...]

Only the cases whose names match a PATTERN are run, if any is given. To fill the folder for --wheels:

    pip wheel -w WHEELS . hatchling editables; pip wheel -w WHEELS CHECKOUT
"""

import argparse
import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import first_steps
from checkout import ROOT, Checkout
from timings import table


def _path(text: str) -> Path:
    return Path(text).resolve(strict=True)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="a regular expression")
    add("--against", type=_path, metavar="CHECKOUT", help="an earlier version, which takes turns with this one")
    add("--rounds", type=int, default=1, help="the table has the median of so many")
    add("--first-steps", action="store_true", help="the commands that a newcomer runs first, on the examples")
    add("--tables", type=_path, metavar="FOLDER", help="with that, also evaluate this set (see real_sets.py)")
    add("--reviews", type=_path, metavar="FILE", help="with that, also find the opinions in these reviews")
    add("--wheels", type=_path, metavar="FOLDER", help="with that, also install and run the example in a new clone")
    given = parser.parse_args()
    sides = [Checkout(name, root) for name, root in (("here", ROOT), ("earlier", given.against)) if root]
    for side in sides:
        side.run("relax-worker --warm-up", side.root)
    found = list(first_steps.timings(given, sides, re.compile("|".join(given.patterns)).search))
    print(table(found))
    return not found or any(each.error for each in found)


if __name__ == "__main__":
    sys.exit(main())
