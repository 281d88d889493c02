"""Seeded random graphs whose labels are known, for tests of accuracy."""

import numpy as np
import polars as pl

from relax_producer import Graph


class Planted:
    """Nodes with labels 0, 1, ...; an edge between labels y and z has a chance in proportion to mixing[y, z]."""

    def __init__(self, mixing, nodes=900, seed=0, share=0.12):
        self.rng, self.mixing = np.random.default_rng(seed), np.array(mixing, float)
        self.truth = self.rng.integers(len(mixing), size=nodes)
        self.known = self.rng.random(nodes) < share

    def edges(self, degree, mixing=None, **more):
        mixing, n = self.mixing if mixing is None else np.array(mixing), len(self.truth)
        a, b = self.rng.integers(n, size=(2, int(n * degree * len(mixing))))
        kept = np.flatnonzero(self.rng.random(len(a)) < mixing[self.truth[a], self.truth[b]] / mixing.max())
        return [{"source": int(a[k]), "target": int(b[k]), **more} for k in kept[: int(n * degree / 2)]]

    def priors(self, strength):
        """Calibrated guesses from one noisy feature for each label."""
        signal = strength * np.eye(len(self.mixing))[self.truth]
        odds = np.exp(strength * (signal + self.rng.normal(size=signal.shape)))
        return odds / odds.sum(axis=1, keepdims=True)

    def task(self, degree=6, priors=None, **keys):
        nodes = [{"id": k} | ({"label": int(y)} if self.known[k] else {}) for k, y in enumerate(self.truth)]
        for node, row in zip(nodes, [] if priors is None else priors.tolist(), strict=False):
            node["prior"] = dict(enumerate(row))
        return {"labels": list(range(len(self.mixing))), "nodes": nodes, "edges": self.edges(degree)} | keys

    def numbers(self, strength, width):
        """Noisy columns. Each says a little about one label."""
        labels = len(self.mixing)
        signal = np.eye(labels)[self.truth][:, np.arange(width) % labels]
        return strength * signal + self.rng.normal(size=signal.shape)

    def tastes(self, degree=30):
        """Edges to others of any label, but each label has its own favourites among them."""
        n = len(self.truth)
        liked = self.rng.integers(len(self.mixing), size=n)
        a, b = self.rng.integers(n, size=(2, n * degree))
        kept = (liked[b] == self.truth[a]) | (self.rng.random(len(a)) < 0.1)
        return pl.DataFrame({"source": a[kept], "target": b[kept]})

    def graph(self, features, degree=6, edges=None, **keywords):
        """The task with columns. `edges` are rows or a frame."""
        edges = pl.DataFrame(self.edges(degree) if edges is None else edges)
        known, nodes = np.where(self.known, self.truth, -1), range(len(self.truth))
        keywords = {"undirected": True, "labels": range(len(self.mixing))} | keywords
        return Graph(edges, known, features=features, nodes=nodes, **keywords)

    def accuracy(self, result):
        return np.mean([node.label == str(self.truth[int(node.id)]) for node in result.nodes if not node.known])


ALIKE = np.eye(3) + 0.08
UNLIKE = [[0.05, 1], [1, 0.05]]
UNRELATED = np.ones((3, 3))
