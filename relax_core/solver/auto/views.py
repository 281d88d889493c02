"""The views that assume that neighbours are alike. Each gives every node a score for each label."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from relax_core.model.arrays import NONE, Array
from relax_core.solver.auto.folds import Folds
from relax_core.solver.auto.steps import Sweeper, rescale, totals
from relax_core.solver.evidence import Voice
from relax_core.solver.graph import Graph
from relax_core.solver.sweep import aligned, pad

SWEEPS = 12
_NO_ANCHOR = np.empty((0, 0), np.float32)


class View(NamedTuple):
    source: str  # the evidence that it rests on: "graph", "prior", "past edges" and so on
    scores: Array  # (n, labels) float32; only differences within a row matter
    weight: float  # what the blend shrinks towards, and uses when no labels are there to check it


@dataclass
class Views:
    folds: Folds
    tick: Callable[[], None]
    most_sweeps: int
    explaining: bool
    heard: Array  # (n,) bool: some view has evidence about the node
    all: dict[str, View] = field(default_factory=dict)
    voices: list[Voice] = field(default_factory=list)
    moves: dict[str, list[float]] = field(default_factory=dict)
    sweeps: int = 0  # of the longest view, had max_iterations not cut it

    def add(self, source: str, name: str, scores: Array, weight: float) -> None:
        self.all[f"{source}: {name}"] = View(source, scores.astype(np.float32, copy=False), weight)

    def sweeper(self, graph: Graph) -> Sweeper:
        return Sweeper(graph, self.folds.labels, self.tick, self.explaining)

    def limit(self, sweeps: int) -> int:
        self.sweeps = max(self.sweeps, sweeps)
        return min(sweeps, self.most_sweeps)

    def voice(self, source: str, sweeper: Sweeper, beliefs: Array, tables: Array | None = None) -> None:
        if self.explaining:
            self.voices.append(Voice(source, sweeper.graph, beliefs[:, 0, : self.folds.labels].copy(), tables))
        if sweeper.moves:
            self.moves[source] = sweeper.moves


def logs(rows: Array, floor: float = 0.01) -> Array:
    """log(rows + floor), in place. The floor keeps any one view from ruling a label out."""
    rows += np.float32(floor)
    return np.log(rows, out=rows)


def sums(rows: Array) -> Array:
    """Row sums, as a column. Quicker than sum() on short rows."""
    total: Array = np.einsum("...l->...", rows)[..., None]
    return total


def scaled(rows: Array) -> Array:
    """Rows scaled to 1, in place. Empty rows stay empty."""
    rows /= np.maximum(sums(rows), np.float32(1e-30))
    return rows


def agreement(said: Array, label: Array, at_best: float = 1.0) -> float:
    """1 if the distributions clearly favour these labels, down to 0 at chance. A few rows prove little."""
    if not len(label):
        return 1.0
    chance = said.mean(axis=0)[label].mean()
    kappa = (said[np.arange(len(label)), label].mean() - chance + 1e-3) / max(at_best - chance + 1e-3, 1e-3)
    return float((len(label) * np.clip(10 * kappa, 0, 1) + 10) / (len(label) + 10))


def root_degree(graph: Graph) -> Array:
    """√degree, in units of the mean. With it, W = D⁻¹A does the work of D^-½ A D^-½."""
    relative = graph.degree / (graph.degree.mean() or 1)
    root: Array = np.sqrt(np.clip(relative, 1e-9, None)).astype(np.float32)
    return root


def spreading(views: Views, graph: Graph, seeds: Array, keep: float, sweeps: int) -> Array:
    """Label spreading (Zhou et al. 2004), without each node's own seed."""
    root = root_degree(graph)[:, None, None]
    spread = views.sweeper(graph).spread(np.divide(seeds, root, out=aligned(seeds.shape)), keep, views.limit(sweeps))
    spread *= root
    return spread


def from_known(views: Views, source: str, graph: Graph, seeds: Array, fixed: Array, trust: float) -> None:
    """Five views of how known labels carry over a graph. They differ in how they treat large labels."""
    folds, sweeper = views.folds, views.sweeper(graph)
    spread = spreading(views, graph, seeds, 0.9, SWEEPS)
    everyone = np.ones(graph.nodes, np.float32)
    mean = totals(spread, everyone) / graph.nodes
    # A node far from every known one has little mass, and is pulled towards the whole graph's mean.
    pull = 0.03 * mean
    share = scaled(mean + totals(seeds, everyone) / graph.nodes)
    balance = np.where(share > 0, 1 / np.maximum(share, 1e-9), 0)

    mass, further = folds.read(spread), folds.read(spreading(views, graph, spread, 1.0, SWEEPS))
    heard = sums(mass) > 0
    views.heard |= heard[:, 0]
    views.add(source, "spread", logs(scaled(mass + folds.each(pull))) * heard, 0.25 * trust)
    views.add(source, "spread further", logs(scaled(further)), 0.2 * trust)
    mass *= folds.each(balance)
    mass += folds.each(np.broadcast_to(sums(pull), pull.shape))
    views.add(source, "balanced", logs(scaled(mass)), 0.25 * trust)

    rescale(spread, balance)
    spread[fixed] = seeds[fixed]
    # Dividing by each label's share of the edges keeps large labels from swallowing small ones.
    volume = (graph.degree * spread[:, 0].any(axis=1) / (graph.degree.sum() or 1)).astype(np.float32)
    present = share > 0
    even = sweeper.sharpen(
        spread, fixed, _NO_ANCHOR, lambda now: _inverse(totals(now, volume)) * present, views.limit(SWEEPS)
    )
    views.voice(source, sweeper, even)
    found = folds.read(even) * heard
    views.add(source, "even, linear", 3 * found, 0.2 * trust)
    views.add(source, "even", logs(found), 0.2 * trust)


def from_guesses(views: Views, source: str, graph: Graph, guesses: Array, trust: float) -> Array:
    """Two views of what neighbours' guesses say. A row of `guesses` is empty where there is none."""
    folds, sweeper = views.folds, views.sweeper(graph)
    seeds, fixed = folds.seeds(guesses, graph.nodes)
    near = folds.read(sweeper.mean(seeds))
    both = (sums(near) * sums(guesses[: len(near)]))[:, 0] > 0
    own = scaled(guesses[: len(near)][both])
    # Where neighbours' guesses agree no more than chance, their say starts from nothing.
    trust *= agreement(scaled(near[both]), own.argmax(axis=1), own.max(axis=1).mean() if len(own) else 1)
    spread = spreading(views, graph, seeds, 0.8, 10)
    mass = folds.read(spread)
    views.heard |= sums(mass)[:, 0] > 0
    views.add(source, "spread", logs(scaled(mass)), 0.4 * trust)

    share = scaled(totals(seeds, np.ones(graph.nodes, np.float32)))
    if np.count_nonzero(guesses.any(axis=1)) < 10 * folds.labels:
        share = np.ones_like(share)  # So few guesses say nothing of how common a label is.
    scale = _inverse(share) ** 2
    rescale(spread, np.ones_like(share))
    seeded = seeds.any(axis=2)
    spread[seeded] = seeds[seeded]
    anchor = pad(np.where(sums(guesses) > 0, guesses, 1))
    anchored = sweeper.sharpen(spread, fixed, anchor, lambda _: scale, views.limit(6))
    views.voice(source, sweeper, anchored)
    views.add(source, "anchored", logs(scaled(folds.read(sweeper.mean(anchored)))), 0.15 * trust)
    return seeds


def from_tables(views: Views, graph: Graph, tables: Array, start: Array) -> None:
    """What neighbours say through the tables that the task gave, while each prior keeps its say."""
    folds, sweeper = views.folds, views.sweeper(graph)
    anchor, fixed = folds.seeds(start)
    each = pad(np.broadcast_to(tables[:, None], (len(tables), folds.count, *tables.shape[1:])))
    now, support = anchor.copy(), None
    for _ in range(views.limit(SWEEPS)):
        support = sweeper.through(now, each, support)
        now = np.where(fixed[..., None], anchor, (now + scaled(anchor * (support + np.float32(0.01)))) / 2)
    views.voice("given tables", sweeper, now, tables)
    found = folds.read(sweeper.through(now, each, support))
    views.heard |= np.ptp(found, axis=1) > 1e-3
    views.add("given tables", "anchored", logs(found), 1.0)


def from_frequency(views: Views, counts: Array, own: Array, weight: float) -> None:
    """How common each label is among the known nodes, leaving out the node itself."""
    scores = np.tile(np.log(counts + 2).astype(np.float32), (len(own), 1))
    at = np.flatnonzero(own != NONE)
    scores[at, own[at]] = np.log(counts[own[at]] + 1)
    views.add("no graph", "frequency", scores, weight)


def _inverse(shares: Array) -> Array:
    inverse: Array = (1 / np.maximum(shares, 1e-6)).astype(np.float32)
    return inverse
