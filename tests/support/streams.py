"""A planted graph as one large task, and nodes that then come one at a time."""

import numpy as np

from builders import learn


class Stream:
    """The last `late` nodes are held back, and are never known. `columns` has a list of values under each name."""

    def __init__(self, planted, columns=None, edges=None, late=60, priors=None, **keys):
        self.planted, self.keys, count = planted, {"kb": "k"} | keys, len(planted.truth)
        self.late = range(count - late, count)
        planted.known[self.late.start :] = False
        edges = planted.edges(6) if edges is None else edges
        self.edges = [edge for edge in edges if min(edge["source"], edge["target"]) < self.late.start]
        self.nodes = planted.task(0, priors)["nodes"]
        for name, values in (columns or {}).items():
            for node, value in zip(self.nodes, np.asarray(values).tolist(), strict=True):
                node[name] = value

    def whole(self):
        return {"nodes": self.nodes, "edges": self.edges} | self.keys | {"kb": None}

    def large(self, id="large", **keys):
        edges = [edge for edge in self.edges if max(edge["source"], edge["target"]) < self.late.start]
        return {"id": id, "nodes": self.nodes[: self.late.start], "edges": edges} | self.keys | keys

    def small(self, *nodes, **keys):
        edges = [edge for edge in self.edges if max(edge["source"], edge["target"]) in nodes]
        return {"id": f"t{nodes[0]}", "kb": "k", "nodes": [self.nodes[k] for k in nodes], "edges": edges} | keys

    def one_by_one(self, store, **keys):
        return [answer(learn(store, self.small(node, **keys)), node) for node in self.late]

    def accuracy(self, answers):
        return np.mean([node.label == str(self.planted.truth[int(node.id)]) for node in answers])


def answer(result, node):
    return next(each for each in result.nodes if each.id == str(node))


def words(planted):
    """Each label has its own favourites."""
    return [" ".join(f"w{k}" for k in planted.rng.integers(25 * y, 25 * y + 60, 6)) for y in planted.truth]
