"""Chooses the part of a graph to draw, and where its nodes go."""

from collections import deque

import networkx as nx
import numpy as np

from relax_core.model.arrays import Array
from relax_core.model.task import TaskArrays
from relax_core.solver.kernels.adjacency import plain

# Under 500, NetworkX lays a graph out without SciPy.
_NODES, _EDGES, _AROUND_A_SEED, _OF_A_NODE = 450, 2500, 45, 6


def sample(task: TaskArrays) -> tuple[Array, Array, Array]:
    """Nodes, their positions, and edges as pairs of rows of those. A large graph gives some neighbourhoods."""
    rng, edges = np.random.default_rng(0), task.edges
    nodes = np.arange(len(task.ids)) if len(task.ids) <= _NODES else _neighbourhoods(task, rng)
    row = np.full(len(task.ids), -1)
    row[nodes] = np.arange(len(nodes))
    inside = rng.permutation(np.flatnonzero((row[edges.source] >= 0) & (row[edges.target] >= 0)))[:_EDGES]
    pairs = np.column_stack([row[edges.source[inside]], row[edges.target[inside]]])

    graph = nx.Graph()
    graph.add_nodes_from(range(len(nodes)))
    graph.add_edges_from(pairs.tolist())
    # Weak ties to an unseen hub keep separate parts from flying apart.
    graph.add_weighted_edges_from((-1, node, 0.02) for node in range(len(nodes)))
    places = nx.spring_layout(graph, seed=0, iterations=200)
    return nodes, np.array([places[node] for node in range(len(nodes))]), pairs


def _neighbourhoods(task: TaskArrays, rng: np.random.Generator) -> Array:
    graph = plain(len(task.ids), task.edges.source, task.edges.target, task.edges.weight)
    chosen: dict[int, None] = {}
    for seed in rng.choice(len(task.ids), _NODES, replace=False).tolist():
        waiting, end = deque([seed]), min(len(chosen) + _AROUND_A_SEED, _NODES)
        while waiting and len(chosen) < end:
            if (node := waiting.popleft()) not in chosen:
                chosen[node] = None
                waiting += rng.permutation(graph.neighbour[graph.start[node] : graph.start[node + 1]])[
                    :_OF_A_NODE
                ].tolist()
    return np.array(list(chosen))
