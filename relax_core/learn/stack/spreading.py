"""Label spreading and its variants, which several families of views use, each on its own graph."""

from collections.abc import Iterator

import numpy as np

from relax_core.graph.adjacency import Adjacency
from relax_core.graph.propagation import rescale, totals
from relax_core.graph.sweep import aligned
from relax_core.learn.inputs.probabilities import agreement, logs, scaled, sums
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import View
from relax_core.task.arrays import Array

SWEEPS = 12
# The share of its mass that a known label, and a guess, keeps with each step. A guess has many like it nearby.
_KEEP_LABEL, _KEEP_GUESS = 0.9, 0.8
_GUESS_SWEEPS = 10
# A node far from every known one has little mass, and is pulled towards this share of the whole graph's mean.
_PULL = 0.03
# Where sweeps are dear, the even relaxation starts from so many. If it then finds this much more of the hidden
# labels than they did, plain spreading is not finished.
_FIRST_SWEEPS, _FAR_AHEAD = 4, 0.1


def root_degree(graph: Adjacency) -> Array:
    """√degree, in units of the mean. With it, W = D⁻¹A does the work of D^-½ A D^-½."""
    relative = graph.degree / (graph.degree.mean() or 1)
    root: Array = np.sqrt(np.clip(relative, 1e-9, None)).astype(np.float32)
    return root


def spread(context: Context, graph: Adjacency, seeds: Array, keep: float, sweeps: int) -> Array:
    """Label spreading (Zhou et al. 2004), without each node's own seed."""
    root = root_degree(graph)[:, None, None]
    mass = context.on(graph).spread(
        np.divide(seeds, root, out=aligned(seeds.shape)), keep, sweeps, context.plateau(graph)
    )
    mass *= root
    return mass


def from_known(
    context: Context, source: str, graph: Adjacency, seeds: Array, fixed: Array, nearby: bool = False
) -> Iterator[View]:
    """How known labels carry over a graph: with no label let grow too large; far; and, if asked, `nearby`."""
    folds, dear = context.folds, context.is_expensive(graph)
    mass = spread(context, graph, seeds, _KEEP_LABEL, _FIRST_SWEEPS if dear else SWEEPS)
    found, reached = folds.recall(mass) if dear else 0, sums(folds.read(mass)) > 0
    even = _evenly(context, graph, mass if dear else mass.copy(), seeds, fixed)
    yield View(f"{source}: even", logs(folds.read(even) * reached), reached[:, 0])
    if dear:
        if folds.recall(even) > found + _FAR_AHEAD:
            return  # More sweeps would not bring plain spreading level with it.
        mass = spread(context, graph, seeds, _KEEP_LABEL, SWEEPS)
    if nearby:
        own = folds.read(mass)
        reached = sums(own) > 0
        yield View(f"{source}: spread", logs(scaled(own + folds.each(_PULL * _mean(mass)))) * reached, reached[:, 0])
    yield View(f"{source}: spread further", logs(scaled(folds.read(spread(context, graph, mass, 1.0, SWEEPS)))))


def _mean(rows: Array) -> Array:
    found: Array = totals(rows, np.ones(len(rows), np.float32)) / len(rows)
    return found


def _evenly(context: Context, graph: Adjacency, mass: Array, seeds: Array, fixed: Array) -> Array:
    """A relaxation from `mass`, which it overwrites. Each label is divided by its share of the edges."""
    share = scaled(_mean(mass) + _mean(seeds))
    rescale(mass, np.where(share > 0, 1 / np.maximum(share, 1e-9), 0))
    at = np.nonzero(fixed)
    mass[at] = seeds[at]
    volume = (graph.degree * (sums(mass[:, 0])[:, 0] > 0) / (graph.degree.sum() or 1)).astype(np.float32)

    def scale(now: Array) -> Array:
        found: Array = ((share > 0) / np.maximum(totals(now, volume), 1e-6)).astype(np.float32)
        return found

    return context.on(graph).sharpen(mass, fixed, scale, SWEEPS, context.plateau(graph))


def from_guesses(context: Context, name: str, graph: Adjacency, guesses: Array) -> View:
    """What neighbours' guesses say, with known labels in their place. A row is empty where there is no guess."""
    folds = context.folds
    seeds, _ = folds.seeds(guesses, graph.nodes)
    near = folds.read(context.on(graph).mean(seeds))
    both = (sums(near) * sums(guesses[: len(near)]))[:, 0] > 0
    own = scaled(guesses[: len(near)][both])
    # Where neighbours' guesses agree no more than chance, the view starts from no weight.
    reliability = agreement(scaled(near[both]), own.argmax(axis=1), own.max(axis=1).mean() if len(own) else 1)
    mass = folds.read(spread(context, graph, seeds, _KEEP_GUESS, _GUESS_SWEEPS))
    reached = sums(mass)[:, 0] > 0
    return View(name, logs(scaled(mass)), reached, reliability)
