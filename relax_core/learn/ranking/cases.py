"""The confirmed and the cleared nodes, today's and remembered ones, and how near each node is to them."""

from collections.abc import Iterator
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
# The share of its mass that a walk keeps with each step, and its sweeps.
_LONG, _SHORT = (0.95, 34), (0.6, 10)
_NEARNESS = {
    "confirmed": Origin("nearness to confirmed nodes", "graph"),
    "cleared": Origin("nearness to cleared nodes", "graph"),
}


@dataclass(frozen=True)
class Cases:
    label: int  # the one that the nodes are ranked by
    verdict: Array  # (n,): CONFIRMED, CLEARED or NONE
    open: Array  # (n,) bool: the nodes that have no verdict, of the kinds that the ranking lists
    folds: Folds
    seeds: Array
    graph: Propagator  # with borrowed edges
    degree: Array  # (n,) in that graph, against the mean
    long: Array  # (n, 2): a walk from the confirmed and from the cleared, over the node's degree, out of fold
    short: Array

    @classmethod
    def of(cls, context: Context) -> Self:
        return context.shared("cases", lambda: cls._made(context), keep=True)

    def hidden(self, verdict: int) -> Array:
        """The nodes with this verdict whose walks do not depend on it."""
        return np.asarray(self.folds.hidden[self.verdict[self.folds.hidden] == verdict])

    def walks(self) -> Iterator[Feature]:
        for length, walk in (("long", self.long), ("short", self.short)):
            logs = np.log(walk + FLOOR)
            for side, (whose, origin) in enumerate(_NEARNESS.items()):
                yield Feature(f"{length}_walk_from_{whose}", origin, logs[:, side])
            yield Feature(f"{length}_walks_difference", _NEARNESS["confirmed"], logs[:, CONFIRMED] - logs[:, CLEARED])

    def surroundings(self, context: Context) -> Iterator[Feature]:
        """What else the graph and its past say of a node. Only past outcomes are enough to learn from these."""
        n, past = len(self.verdict), context.memory.past
        for side, (whose, origin) in enumerate(_NEARNESS.items()):
            yield Feature(f"PageRank_from_{whose}", origin, np.log(self.long[:, side] * self.degree + FLOOR))
        for when, graph in (("today", context.graph), ("ever", self.graph)):
            one, origin = graph.mean(self.seeds[: graph.graph.nodes]), Origin("confirmed neighbours", "graph")
            near, further = self.folds.read(one), self.folds.read(graph.mean(one))
            yield Feature(f"share_of_confirmed_neighbours_{when}", origin, near[:, CONFIRMED])
            yield Feature(f"confirmed_neighbours_{when}", origin, np.log1p(near[:, CONFIRMED] * graph.count[:n]))
            yield Feature(f"confirmed_two_steps_away_{when}", _NEARNESS["confirmed"], further[:, CONFIRMED])
            yield Feature(
                f"share_of_cleared_neighbours_{when}", Origin("cleared neighbours", "graph"), near[:, CLEARED]
            )
        seen = np.log1p(np.zeros(n, np.float32) if past is None else past.seen[:n])
        weight = np.log1p(self.graph.graph.degree)
        theirs = context.graph.mean_of(seen[:, None])[:, 0], self.graph.mean_of(weight[:, None])[:n, 0]
        yield Feature("tasks_before", Origin("time seen", "graph"), seen)
        yield Feature("neighbours_tasks_before", Origin("neighbours' time seen", "graph"), theirs[0])
        yield Feature("weight_ever", Origin("activity", "graph"), weight[:n])
        yield Feature("neighbours_weight_ever", Origin("neighbours' activity", "graph"), theirs[1])

    @classmethod
    def _made(cls, context: Context) -> Self:
        evidence, memory, known = context.evidence, context.memory, context.last_known()
        options = context.task.header.options
        n, label = evidence.nodes, evidence.labels.index((memory.start.model if memory.start else options).rank or "")
        verdict = np.where(known == NONE, NONE, known != label).astype(np.int16)
        is_open = (verdict[:n] == NONE) & of_kinds(context.task, options.only or labelled_kinds(evidence, memory))
        borrows = context.encoders.get("cases.borrows", lambda: memory.past is not None)
        graph = past_graph(context) if borrows else context.graph
        if memory.start:
            folds = Folds.hiding_none(verdict[:n], 2)
        else:
            folds = Folds.plan(verdict[:n], 2, len(graph.graph.neighbour), FOR_TRAINING)
        # Borrowed nodes are never hidden, since nothing is asked of them.
        borrowed = np.eye(3, 2, dtype=np.float32)[verdict] * (np.arange(len(known)) >= n)[:, None]
        seeds, root = folds.seeds(borrowed, len(known))[0], graph.root_degree

        # Each fold's walk starts with the same mass, so that hidden and unknown nodes can be compared.
        totals = seeds.sum(axis=0)
        each = np.where(totals > 0, len(known) / np.maximum(totals, 1), 0).astype(np.float32)
        stored = context.encoders.get("cases.mass", lambda: each[0])
        mass = seeds * (stored if memory.start else each)
        # A walk's first two steps say more of one case than of its group, so they count less as there are more cases.
        near = context.encoders.get("cases.near", lambda: 1 / np.maximum(totals[0, :2], 1))
        whole = graph.spread(mass / root, *_LONG, "long_walk")
        far = graph.mean(graph.mean(whole, "long_walk_1"), "long_walk_2")
        long = (near * folds.read(whole) + (1 - near) * folds.read(far)) * (1 - _LONG[0])
        short = folds.read(graph.spread(mass / root**2, *_SHORT, "short_walk")) * (1 - _SHORT[0])
        return cls(label, verdict[:n], is_open, folds, seeds, graph, root[:n, 0, 0] ** 2, long, short)
