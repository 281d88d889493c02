"""A version of the project, whose code is run with this environment's libraries."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from common import BIN
from speed import cost

ROOT = Path(__file__).resolve().parents[2]


class Failed(Exception):
    """A case ended in an error."""


class Checkout(NamedTuple):
    name: str
    root: Path

    @property
    def path(self) -> str:
        return os.pathsep.join(str(self.root / part) for part in ("", "producer", "worker"))

    def environment(self, **more: str) -> dict[str, str]:
        """The scores of clauses are kept in each case's own folder, so that no run finds those of another."""
        clean = {name: value for name, value in os.environ.items() if not name.startswith("RELAX_")}
        clean.pop("PYTHONDONTWRITEBYTECODE", None)
        return clean | {"PYTHONPATH": self.path, "HF_ASSETS_CACHE": "assets"} | more

    def run(self, command: str, folder: Path, **more: str) -> float:
        """The seconds that a command takes. Its first word is a program of this environment."""
        program, *arguments = shlex.split(command)
        return seconds([BIN / program, *arguments], folder, self.environment(**more))


def seconds(command: list, folder: Path, environment: dict[str, str]) -> float:
    try:
        return cost(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE).seconds
    except subprocess.CalledProcessError as error:
        raise Failed(error.stderr.decode().strip()[-500:] or f"exit status {error.returncode}") from None
