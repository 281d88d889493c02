"""What a view gives, and the weight that the blend starts it from."""

from collections.abc import Mapping
from enum import Enum, auto
from math import prod
from typing import Any, NamedTuple

from relax_core.learn.inputs.solution import Effects
from relax_core.task.arrays import Array

# When every node has a prior or telling columns, the views of labels alone keep this share of their weight.
_BESIDE_GUESSES = 0.15
# When past edges are trusted, today's graph keeps this share, since those graphs hold today's edges too.
_BESIDE_PAST_EDGES = 0.1
# Past edges keep this share beside guesses, since memory has many more known labels than one task.
_PAST_BESIDE_GUESSES = 0.5
# Counts keep this share where past edges carry the same known labels, and nothing was guessed.
_COUNTS_BESIDE_EDGES = 0.08
# So many of a task's own known labels halve the default of what other graphs teach. They can then check it.
_HALVED_BY = 30


class Source(NamedTuple):
    """A kind of evidence, in the words that users see."""

    name: str  # in `relax explain`
    reason: str = ""  # follows "Its label rests on". With none, no reason names it
    lacking: str = ""  # follows "It would rank higher but for", where `reason` would not do
    is_memory: bool = False


NO_GRAPH = Source("no graph")  # says nothing of a node in particular
PRIOR = Source("prior", "its prior")
# Sources that share a reason are added up in it.
NEIGHBOURS, COLUMNS_AROUND = "its neighbours", "the columns around it"


class When(Enum):
    """What a default weight depends on. Each is a factor from 0 to 1."""

    NO_GUESSES = auto()
    FEW_GUESSES = auto()
    GUESSES = auto()
    NO_PAST_EDGES = auto()
    MEMORY_AGREES = auto()
    FEW_KNOWN = auto()


class Default(NamedTuple):
    """What the blend shrinks a view's weight towards, and uses when too few labels are known to check it."""

    weight: float = 0.0  # With 0, a view has only the weight that its out-of-fold scores earn
    when: tuple[When, ...] = ()

    def given(self, factors: Mapping[When, float]) -> float:
        return self.weight * prod(factors[each] for each in self.when)


def factors(guessed: float, trust: float, past_edges: bool, known: int) -> dict[When, float]:
    """`guessed` is the share of nodes with a prior or telling columns, and `trust` how far memory agrees with today."""
    no_guesses = 1 - (1 - _BESIDE_GUESSES) * guessed
    return {
        When.NO_GUESSES: no_guesses,
        When.FEW_GUESSES: max(no_guesses, _PAST_BESIDE_GUESSES),
        When.GUESSES: 1 - (1 - _COUNTS_BESIDE_EDGES) * no_guesses * past_edges,
        When.NO_PAST_EDGES: 1 - (1 - _BESIDE_PAST_EDGES) * trust * past_edges,
        When.MEMORY_AGREES: trust,
        When.FEW_KNOWN: _HALVED_BY / (_HALVED_BY + known),
    }


class Scores(NamedTuple):
    # (n, labels) float32, as log probabilities: only differences within a row matter.
    # The row of a node in `folds.hidden` must not depend on that node's label.
    values: Array
    reached: Array | None = None  # (n,) bool: the nodes that it has evidence about
    reliability: float = 1.0  # from 0 to 1; scales its default weight
    effects: Effects | None = None
    predictor: Any = None  # all that the view's `predict` needs: arrays, numbers, dicts and storable classes
    # The stack fills in these from the view.
    source: Source = NO_GRAPH
    default: Default = Default()
