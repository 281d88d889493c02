"""Label spreading and its variants, which several views use, each on its own graph."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from relax_core.features.reuse import reused
from relax_core.graph.propagation import Propagator, Scale, rescale, totals
from relax_core.graph.sweep import aligned
from relax_core.learn.inputs.probabilities import agreement, logs, scaled, sums
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.scores import Scores
from relax_core.task.arrays import Array

SWEEPS = 12
# The share of its mass that a known label, and a guess, keeps with each step. A guess has many like it nearby.
_KEEP_LABEL, _KEEP_GUESS = 0.9, 0.8
_GUESS_SWEEPS = 10
# A node far from every known one has little mass, and is pulled towards this share of the whole graph's mean.
_PULL = 0.03
# Where sweeps are expensive, the class-balanced relaxation starts from so many. If it then finds this much more of
# the hidden labels than they did, plain spreading is not finished.
_FIRST_SWEEPS, _FAR_AHEAD = 4, 0.1
# An evaluation keeps the results of a few graphs, with so many cells and edges in all.
_GRAPHS_REUSED, _MOST_REUSED = 8, 2e6


def spread(context: Context, graph: Propagator, seeds: Array, keep: float, sweeps: int, state: str | None) -> Array:
    """Label spreading (Zhou et al. 2004), without each node's own seed."""
    root = graph.root_degree
    mass = graph.spread(np.divide(seeds, root, out=aligned(seeds.shape)), keep, sweeps, state, context.plateau(graph))
    mass *= root
    return mass


class KnownLabelSpreading:
    """Class-balanced, long-range and short-range propagation of known labels. The three share their first sweeps.

    Each takes its predictor, or None to fit one.
    """

    def __init__(self, context: Context, graph: Propagator, seeds: Array, fixed: Array) -> None:
        # A copy, since the context holds this, and a cycle would keep their arrays until garbage is next collected.
        self._context, self._graph, self._seeds, self._fixed = context.changed(), graph, seeds, fixed
        self._folds, self._is_expensive = context.folds, context.is_expensive(graph)

    @classmethod
    def of(cls, context: Context, graph: Propagator, seeds: Array, fixed: Array) -> Self:
        """The methods of an evaluation that hide the same labels on the same graph have the same one."""
        made, folds = partial(cls, context, graph, seeds, fixed), context.folds
        if context.states.recording:
            return made()
        inputs = *graph.graph[:3], graph.graph.degree, seeds, fixed, folds.known, folds.copy, folds.labels
        share = (seeds.size + len(graph.graph.neighbour)) / _MOST_REUSED
        return reused(
            "spreading", max(share, 1 / _GRAPHS_REUSED), made, *inputs, context.task.header.options.max_iterations
        )

    def even(self, predictor: Any) -> Scores:
        return self._fitted_even[0] if predictor is None else self._even(predictor)[0]

    def spread(self, pull: Any) -> Scores | None:
        if (mass := self._mass) is None:
            return None
        pull, own = _PULL * _mean(mass) if pull is None else pull, self._folds.read(mass)
        reached = sums(own) > 0
        return Scores(logs(scaled(own + self._folds.each(pull))) * reached, reached[:, 0], predictor=pull[:1])

    def spread_further(self, predictor: Any) -> Scores | None:
        return self._further

    @cached_property
    def _further(self) -> Scores | None:
        if self._mass is None:
            return None
        return Scores(
            logs(scaled(self._folds.read(spread(self._context, self._graph, self._mass, 1.0, SWEEPS, "further"))))
        )

    def _sweeps(self, count: int) -> Array:
        return spread(self._context, self._graph, self._seeds, _KEEP_LABEL, count, "spread")

    @cached_property
    def _mass(self) -> Array | None:
        """None if more sweeps would not bring plain spreading level with the class-balanced relaxation."""
        return None if self._is_expensive and self._fitted_even[1] > _FAR_AHEAD else self._sweeps(SWEEPS)

    @cached_property
    def _fitted_even(self) -> tuple[Scores, float]:
        return self._even(None)

    def _even(self, predictor: dict[str, Array] | None) -> tuple[Scores, float]:
        """A relaxation in which each label is divided by its share of the edges; and its lead over its start."""
        folds, graph, seeds, expensive = self._folds, self._graph, self._seeds, self._is_expensive
        mass = self._sweeps(_FIRST_SWEEPS) if expensive else np.array(self._mass)
        before, reached = folds.recall(mass) if expensive else 0, sums(folds.read(mass)) > 0
        share = predictor["share"].reshape(seeds.shape[1:]) if predictor else scaled(_mean(mass) + _mean(seeds))
        rescale(mass, (share > 0) / np.maximum(share, 1e-9))
        np.copyto(mass, seeds, where=self._fixed[:, :, None])
        scales = [predictor["scale"].reshape(share.shape)] if predictor else []
        scale = scales[0] if predictor else self._balancing(mass, share, scales)
        sweeps = SWEEPS if reached.any() or self._context.states.recording else 1  # Else no node reads the result.
        even = graph.sharpen(mass, self._fixed, scale, sweeps, "even", self._context.plateau(graph))
        fitted = {"share": share[:1], "scale": scales[-1][:1]}
        scores = Scores(logs(folds.read(even) * reached), reached[:, 0], predictor=fitted)
        return scores, folds.recall(even) - before if expensive else 0

    def _balancing(self, mass: Array, share: Array, scales: list[Array]) -> Scale:
        """Gives each sweep's scale, and notes it in `scales`."""
        degree = self._graph.graph.degree
        volume = (degree * (sums(mass[:, 0])[:, 0] > 0) / (degree.sum() or 1)).astype(np.float32)

        def scale(now: Array) -> Array:
            scales.append(((share > 0) / np.maximum(totals(now, volume), 1e-6)).astype(np.float32))
            return scales[-1]

        return scale


def _mean(rows: Array) -> Array:
    found: Array = totals(rows, np.ones(len(rows), np.float32)) / len(rows)
    return found


def of_guesses(context: Context, graph: Propagator, guesses: Array, state: str | None) -> Scores:
    """What neighbours' guesses say, with known labels in their place. A row is empty where there is no guess."""
    folds = context.folds
    seeds, _ = folds.seeds(context.states.own(state, guesses) if state else guesses, graph.graph.nodes)
    mass = folds.read(spread(context, graph, seeds, _KEEP_GUESS, _GUESS_SWEEPS, state))
    reached, reliability = sums(mass)[:, 0] > 0, 1.0
    if not context.memory.start:
        # Where neighbours' guesses agree no more than chance, the view starts from no weight.
        near = folds.read(graph.mean(seeds))
        both = (sums(near) * sums(guesses[: len(near)]))[:, 0] > 0
        own = scaled(guesses[: len(near)][both])
        reliability = agreement(scaled(near[both]), own.argmax(axis=1), own.max(axis=1).mean() if len(own) else 1)
    return Scores(logs(scaled(mass)), reached, reliability)
