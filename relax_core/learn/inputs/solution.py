"""What either method gives back."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from relax_core.features.feature import Origin
from relax_core.graph.states import PackedStates
from relax_core.learn.inputs.memory import Examples, OutOfFold
from relax_core.learn.inputs.model import Start, Trained
from relax_core.task.arrays import Array
from relax_core.task.threshold import Threshold

Effects = Callable[[int], Mapping[Origin, Array]]  # what each column adds to a node's log probabilities


class Attributions(NamedTuple):
    """The solver's own figures, kept to explain a label."""

    parts: dict[str, Array]  # source → (n, labels); they add up to log P, less a constant for each node
    effects: Effects | None = None
    fitted: Start | None = None  # a model with the nodes' states, which can score a node again without a neighbour


class Solution(NamedTuple):
    probabilities: Array  # (n, labels) float32
    label: Array  # (n,) int16, or NONE
    own: Array  # (n,) int16: the label on the task's own evidence, without memory
    iterations: int = 0
    converged: bool = True
    calibrated: bool = False
    notes: tuple[str, ...] = ()
    out_of_fold: OutOfFold | None = None
    examples: Examples | None = None
    ordered_only: bool = False  # whether it is a ranking with no labels. Unless `calibrated`, only its order counts
    attributions: Attributions | None = None
    # By source, (n,) float16: what it adds to the log odds of the node's label over the next likeliest; in a ranking,
    # to the node's score. These are small enough to keep, so that reasons can be given with no solving.
    margins: Mapping[str, Array] = {}
    model: str = ""  # the name of the one that was fitted or used, if any
    trained: Trained | None = None
    states: PackedStates | None = None  # the new ones, if a stored model answered
    threshold: Threshold | None = None
