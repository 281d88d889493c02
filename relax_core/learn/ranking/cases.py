"""The confirmed and the cleared nodes, today's and remembered ones, and how near each node is to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from relax_core.features import transferable
from relax_core.features.transferable import Input
from relax_core.graph.propagation import Propagator
from relax_core.learn.inputs.folds import FOR_TRAINING, Folds
from relax_core.learn.inputs.probabilities import FLOOR
from relax_core.learn.stack import remembered
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import Origin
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
    inputs: list[Input]

    @classmethod
    def of(cls, context: Context, label: int) -> Self:
        n, past = context.evidence.nodes, context.memory.past
        known = context.last_known()
        verdict = np.where(known == NONE, NONE, known != label).astype(np.int16)
        graph = context.on(context.graph if past is None else remembered.joined(context, past, past.links))
        # Borrowed nodes are never hidden, since nothing is asked of them.
        folds = Folds.plan(verdict[:n], 2, len(graph.graph.neighbour), FOR_TRAINING)
        seeds, _ = folds.seeds(
            np.eye(3, 2, dtype=np.float32)[verdict] * (np.arange(len(known)) >= n)[:, None], len(known)
        )

        degree = np.maximum(graph.graph.degree / (graph.graph.degree.mean() or 1), 1e-9).astype(np.float32)
        # Each copy's walk starts with the same mass, so that hidden and unknown nodes can be compared.
        mass = seeds * (len(known) / np.maximum(seeds.sum(axis=0), 1e-9)).astype(np.float32)
        long, short = (
            folds.read(graph.spread(mass / scale[:, None, None], keep, sweeps)) * (1 - keep)
            for (keep, sweeps), scale in zip(_SWEEPS.items(), (np.sqrt(degree), degree), strict=True)
        )
        inputs = []
        for side, whose in _WHOSE.items():
            origin = Origin(f"nearness to {whose} nodes", "graph")
            inputs += [
                Input(f"{name} walk from {whose}", origin, np.log(walk[:, side] + FLOOR))
                for name, walk in (("long", long), ("short", short))
            ]
            inputs.append(Input(f"PageRank from {whose}", origin, np.log(long[:, side] * degree[:n] + FLOOR)))
        for name, walk in (("long", long), ("short", short)):
            lead = np.log(walk[:, CONFIRMED] + FLOOR) - np.log(walk[:, CLEARED] + FLOOR)
            inputs.append(Input(f"{name} walks' difference", Origin("nearness to confirmed nodes", "graph"), lead))
        inputs += _steps(folds, seeds[:n], context.on(context.graph), "today")
        inputs += _steps(folds, seeds, graph, "ever")
        inputs += _age(context, graph)
        return cls(verdict[:n], folds.hidden, degree[:n], long, short, inputs)


def _steps(folds: Folds, seeds: Array, graph: Propagator, when: str) -> list[Input]:
    one = graph.mean(seeds)
    near, further = folds.read(one), folds.read(graph.mean(one))
    count, origin = np.diff(graph.graph.start)[: len(near)], Origin("confirmed neighbours", "graph")
    return [
        Input(f"share of confirmed neighbours {when}", origin, near[:, CONFIRMED]),
        Input(f"confirmed neighbours {when}", origin, np.log1p(near[:, CONFIRMED] * count)),
        Input(
            f"confirmed two steps away {when}", Origin("nearness to confirmed nodes", "graph"), further[:, CONFIRMED]
        ),
        Input(f"share of cleared neighbours {when}", Origin("cleared neighbours", "graph"), near[:, CLEARED]),
    ]


def _age(context: Context, graph: Propagator) -> list[Input]:
    n, past = context.evidence.nodes, context.memory.past
    seen = np.log1p(np.zeros(n, np.float32) if past is None else past.seen)[:, None]
    theirs, degree = transferable.mean(context.on(context.graph), seen[:n])[:, 0], np.log1p(graph.graph.degree)
    return [
        Input("tasks before", Origin("time seen", "graph"), seen[:n, 0]),
        Input("neighbours' tasks before", Origin("neighbours' time seen", "graph"), theirs),
        Input("weight ever", Origin("activity", "graph"), degree[:n]),
        Input(
            "neighbours' weight ever",
            Origin("neighbours' activity", "graph"),
            transferable.mean(graph, degree[:, None])[:n, 0],
        ),
    ]
