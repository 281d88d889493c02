"""The confirmed and the cleared nodes, today's and remembered ones, and how near each node is to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from relax_core.features.feature import Feature, Origin
from relax_core.graph.propagation import Propagator
from relax_core.learn.inputs.folds import FOR_TRAINING, Folds
from relax_core.learn.inputs.kinds import labelled_kinds, of_kinds
from relax_core.learn.inputs.probabilities import FLOOR
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.past import past_graph
from relax_core.task.arrays import NONE, Array

CONFIRMED, CLEARED = 0, 1
_SWEEPS = {0.95: 36, 0.6: 10}  # by the share of its mass that a walk keeps with each step
_WHOSE = {CONFIRMED: "confirmed", CLEARED: "cleared"}


@dataclass(frozen=True)
class Cases:
    verdict: Array  # (n,): CONFIRMED, CLEARED or NONE
    hidden: Array  # today's nodes with a verdict whose own inputs do not depend on it
    degree: Array  # (n,) against the mean, with borrowed edges
    long: Array  # (n, 2): a long walk from the confirmed and from the cleared, over the node's degree
    short: Array
    listed: Array  # (n,) bool: whether a node is of a kind that the ranking lists
    label: int  # the one that it is ranked by
    inputs: list[Feature]

    @classmethod
    def of(cls, context: Context) -> Self:
        return context.shared("cases", lambda: cls._made(context), keep=True)

    @property
    def open(self) -> Array:
        """(n,) bool: the listed nodes that have no verdict."""
        return np.asarray(self.listed & (self.verdict == NONE))

    @property
    def confirmed(self) -> Array:
        """Those of the hidden nodes."""
        return np.asarray(self.hidden[self.verdict[self.hidden] == CONFIRMED])

    @classmethod
    def _made(cls, context: Context) -> Self:
        options = context.task.header.options
        label = context.evidence.labels.index(options.rank or "")
        listed = of_kinds(context.task, options.only or labelled_kinds(context.evidence, context.memory))
        n, past = context.evidence.nodes, context.memory.past
        known = context.last_known()
        verdict = np.where(known == NONE, NONE, known != label).astype(np.int16)
        graph = context.graph if past is None else past_graph(context)
        # Borrowed nodes are never hidden, since nothing is asked of them.
        folds = Folds.plan(verdict[:n], 2, len(graph.graph.neighbour), FOR_TRAINING)
        seeds, _ = folds.seeds(
            np.eye(3, 2, dtype=np.float32)[verdict] * (np.arange(len(known)) >= n)[:, None], len(known)
        )

        degree = np.maximum(graph.graph.degree / (graph.graph.degree.mean() or 1), 1e-9).astype(np.float32)
        # Each copy's walk starts with the same mass, so that hidden and unknown nodes can be compared.
        mass = seeds * (len(known) / np.maximum(seeds.sum(axis=0), 1e-9)).astype(np.float32)
        long, short = (
            folds.read(graph.spread(mass / scale[:, None, None], keep, sweeps, None)) * (1 - keep)
            for (keep, sweeps), scale in zip(_SWEEPS.items(), (np.sqrt(degree), degree), strict=True)
        )
        inputs = []
        for side, whose in _WHOSE.items():
            origin = Origin(f"nearness to {whose} nodes", "graph")
            inputs += [
                Feature(f"{name}_walk_from_{whose}", origin, np.log(walk[:, side] + FLOOR))
                for name, walk in (("long", long), ("short", short))
            ]
            inputs.append(Feature(f"PageRank_from_{whose}", origin, np.log(long[:, side] * degree[:n] + FLOOR)))
        for name, walk in (("long", long), ("short", short)):
            lead = np.log(walk[:, CONFIRMED] + FLOOR) - np.log(walk[:, CLEARED] + FLOOR)
            inputs.append(Feature(f"{name}_walks_difference", Origin("nearness to confirmed nodes", "graph"), lead))
        inputs += _steps(folds, seeds[:n], context.graph, "today")
        inputs += _steps(folds, seeds, graph, "ever")
        inputs += _age(context, graph)
        return cls(verdict[:n], folds.hidden, degree[:n], long, short, listed, label, inputs)


def _steps(folds: Folds, seeds: Array, graph: Propagator, when: str) -> list[Feature]:
    one = graph.mean(seeds)
    near, further = folds.read(one), folds.read(graph.mean(one))
    count, origin = graph.count[: len(near)], Origin("confirmed neighbours", "graph")
    return [
        Feature(f"share_of_confirmed_neighbours_{when}", origin, near[:, CONFIRMED]),
        Feature(f"confirmed_neighbours_{when}", origin, np.log1p(near[:, CONFIRMED] * count)),
        Feature(
            f"confirmed_two_steps_away_{when}", Origin("nearness to confirmed nodes", "graph"), further[:, CONFIRMED]
        ),
        Feature(f"share_of_cleared_neighbours_{when}", Origin("cleared neighbours", "graph"), near[:, CLEARED]),
    ]


def _age(context: Context, graph: Propagator) -> list[Feature]:
    n, past = context.evidence.nodes, context.memory.past
    seen = np.log1p(np.zeros(n, np.float32) if past is None else past.seen)[:, None]
    theirs, degree = context.graph.mean_of(seen[:n])[:, 0], np.log1p(graph.graph.degree)
    return [
        Feature("tasks_before", Origin("time seen", "graph"), seen[:n, 0]),
        Feature("neighbours_tasks_before", Origin("neighbours' time seen", "graph"), theirs),
        Feature("weight_ever", Origin("activity", "graph"), degree[:n]),
        Feature(
            "neighbours_weight_ever",
            Origin("neighbours' activity", "graph"),
            graph.mean_of(degree[:, None])[:n, 0],
        ),
    ]
