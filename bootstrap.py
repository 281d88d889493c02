"""Sets up .venv with nothing but Python, then labels the example or runs the tests.

python3 bootstrap.py example
python3 bootstrap.py test [pytest arguments]
"""

import os
import shutil
import subprocess
import sys
import venv
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
STEPS = {
    "example": (".", ["python", "examples/first_run.py"]),
    "test": (".[test]", ["pytest", "-q", "-n", "3"]),
}


@contextmanager
def pip():
    """The command that installs into .venv. Giving that its own pip takes seconds, so this Python's works meanwhile."""
    own = [BIN / "python", "-m", "pip"]
    if shutil.which("pip", path=BIN):
        yield own
        return
    with subprocess.Popen([BIN / "python", "-Im", "ensurepip", "--default-pip"], stdout=subprocess.DEVNULL) as adding:
        if any(int(each.version.split(".")[0]) >= 23 for each in distributions(name="pip")):  # These have --python.
            yield [sys.executable, "-m", "pip", "--python", BIN / "python"]
        elif adding.wait():
            sys.exit("pip could not be added to .venv. On Debian or Ubuntu, install python3-venv.")
        else:
            yield own


def install(package: str) -> None:
    stamp, wanted = VENV / f"installed{package}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Installing into .venv, which only the first run does.", file=sys.stderr)
    if not BIN.exists():
        venv.create(VENV)
    # pip would byte-compile every file of every package. Python does that for those that are imported.
    arguments = ["install", "-q", "--no-compile", "-e", package]
    with pip() as command:
        failed = subprocess.call([*command, *arguments], cwd=ROOT, stdout=sys.stderr)
    if failed:
        sys.exit("The install failed; pip's message is above.")
    if sys.dont_write_bytecode:  # This user's later commands would then compile what they import, every time.
        compiling = ["-m", "compileall", "-qq", "-j0", "-x", r"[/\\]tests[/\\]"]
        subprocess.call([BIN / "python", *compiling, VENV.name, "relax_core", "producer", "worker"], cwd=ROOT)
    stamp.write_bytes(wanted)


def main(step: str = "", *arguments: str) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("lifelong-relax needs Python 3.11 or later.")
    if step not in STEPS:
        sys.exit(__doc__)
    package, (program, *fixed) = STEPS[step]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or what is still uncompiled would be compiled at every start.
    install(package)
    return subprocess.call([BIN / program, *fixed, *arguments], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
