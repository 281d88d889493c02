"""What either method gives back."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from relax_core.learn.inputs.memory import Examples, OutOfFold
from relax_core.learn.stack.view import Origin
from relax_core.task.arrays import Array


class Attributions(NamedTuple):
    """The solver's own figures, kept to explain a label."""

    parts: dict[str, Array]  # "source: view" → (n, labels); they add up to log P, less a constant for each node
    effects: Callable[[int], Mapping[Origin, Array]] | None = None  # what each column adds to a node's log P


class Solution(NamedTuple):
    probabilities: Array  # (n, labels) float32
    label: Array  # (n,) int16, or NONE
    own: Array  # (n,) int16: the label on the task's own evidence, without memory
    iterations: int
    converged: bool
    calibrated: bool = False
    notes: tuple[str, ...] = ()
    out_of_fold: OutOfFold | None = None
    examples: Examples | None = None
    ordered_only: bool = False  # whether only the order of the probabilities has a meaning
    attributions: Attributions | None = None
    leads: Mapping[str, Array] = {}  # see leads.py
