"""Sets up .venv with nothing but Python, then labels the example or runs the tests.

python3 bootstrap.py example
python3 bootstrap.py test [pytest arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
STEPS = {
    "example": (".", ["python", "examples/first_run.py"]),
    "test": (".[test]", ["pytest", "-q", "-n", "3"]),
}


def install(package: str) -> None:
    stamp, wanted = VENV / f"installed{package}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Installing into .venv, which takes a minute the first time.", file=sys.stderr)
    if not BIN.exists():
        venv.create(VENV, with_pip=True)
    if subprocess.call([BIN / "python", "-m", "pip", "install", "-q", "-e", package], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The install failed; pip's message is above.")
    stamp.write_bytes(wanted)


def main(step: str = "", *arguments: str) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("lifelong-relax needs Python 3.11 or later.")
    if step not in STEPS:
        sys.exit(__doc__)
    package, (program, *fixed) = STEPS[step]
    install(package)
    return subprocess.call([BIN / program, *fixed, *arguments], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
