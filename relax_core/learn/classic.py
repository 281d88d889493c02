"""`classic`: the equations of Lifelong-RL (Shu, Liu, Xu and Kim, EMNLP 2016).

With D past tasks, and before the first sweep:

    P_i(y)      ∝ P_i(y)      + λ·C_i(y)     / (D + λD)     not for known nodes
    T_ij(y | z) ∝ T_ij(y | z) + λ·C_ij(y, z) / (D + λD)     scaled to 1 over y, for each z
"""

import numpy as np

from relax_core.compiled import kernel
from relax_core.graph import adjacency
from relax_core.graph.sweep import NO_SHIFTS, Progress, Shifts, relax
from relax_core.learn.inputs.evidence import Evidence, best_label
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.solution import Attributions, Solution
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import DEFAULT_LAMBDA, Options


def solve(
    evidence: Evidence, memory: Memory, options: Options, progress: Progress, learning: bool, explaining: bool
) -> Solution:
    graph = adjacency.build(evidence.nodes, evidence.edges, evidence.table_of)
    own_start = start = evidence.start()
    sources = (evidence.known != NONE) | evidence.has_prior | evidence.tabled()

    def settle(start: Array, sources: Array, shifts: Shifts) -> Solution:
        p, sweeps, converged = relax(
            graph, evidence.tables, start, options.max_iterations, options.tolerance, shifts, progress
        )
        # Decided by reachability, since sweeps amplify rounding.
        p[~adjacency.reached(evidence.edges.source, evidence.edges.target, sources)] = 1 / p.shape[1]
        label = best_label(p)
        return Solution(p, label, np.where(evidence.known == NONE, label, np.int16(NONE)), sweeps, converged)

    if (step := count_weight(memory, options)) and memory.final is not None and memory.final.any():
        start = adjusted_start(own_start, evidence.known, memory.final, step)
        solution = settle(start, sources | memory.final.any(axis=1), table_shifts(graph, memory, step))
        if learning:
            solution = solution._replace(own=settle(own_start, sources, NO_SHIFTS).own)
    else:
        solution = settle(start, sources, NO_SHIFTS)
    if not explaining:
        return solution
    prior, remembered, final = (np.log(rows + 1e-30) for rows in (own_start, start, solution.probabilities))
    parts = {"prior": prior, "counts": remembered - prior, "graph": final - remembered}
    return solution._replace(attributions=Attributions(parts))


def count_weight(memory: Memory, options: Options) -> float:
    """λ / (D + λD): what one count adds to a probability."""
    strength = DEFAULT_LAMBDA if options.lambda_ is None else options.lambda_
    return strength / (1 + strength) / memory.tasks if memory.tasks else 0.0


def adjusted_start(start: Array, known: Array, final: Array, step: float) -> Array:
    rows: Array = start + final * (np.float32(step) * (known == NONE))[:, None]
    rows /= rows.sum(axis=1, keepdims=True)
    return rows


def table_shifts(graph: adjacency.Adjacency, memory: Memory, step: float) -> Shifts:
    """With a = step · C, the scaled row is T + Σ_y a(y, z)(1_y − T) / (1 + Σ_y a(y, z))."""
    if memory.pairs is None or not len(memory.pairs):
        return NO_SHIFTS
    both = np.concatenate([memory.pairs, memory.pairs[:, [1, 0, 3, 2, 4]]])
    both = both[np.lexsort((both[:, 2], both[:, 3], both[:, 1], both[:, 0]))]
    return Shifts(*_shifts(*graph[:4], both, step))


@kernel
def _shifts(
    start: Array, neighbour: Array, share: Array, table: Array, counts: Array, step: float
) -> tuple[Array, Array, Array]:
    """counts has the rows (i, j, y, z, C), sorted by i, j and z."""
    nodes = len(start) - 1
    weight = np.empty(len(counts))
    a = 0
    while a < len(counts):
        b, total = a, 0.0
        while b < len(counts) and counts[b, 0] == counts[a, 0] and counts[b, 1] == counts[a, 1]:
            if counts[b, 3] != counts[a, 3]:
                break
            total += step * counts[b, 4]
            b += 1
        for k in range(a, b):
            weight[k] = step * counts[k, 4] / (1 + total)
        a = b

    shift_start = np.zeros(nodes + 1, np.int64)
    where, amount = np.empty((0, 4), np.int32), np.empty(0, np.float32)
    first_of = np.zeros(nodes, np.int64)  # Where the counts of (i, j) begin, for the i in hand.
    # A pair may be joined by several edges, so the first round only counts the shifts.
    for filling in range(2):
        k = made = 0
        for i in range(nodes):
            while k < len(counts) and counts[k, 0] == i:
                if k == 0 or counts[k - 1, 0] != i or counts[k - 1, 1] != counts[k, 1]:
                    first_of[counts[k, 1]] = k
                k += 1
            for s in range(start[i], start[i + 1]):
                j = neighbour[s]
                c = first_of[j]
                while c < k and counts[c, 0] == i and counts[c, 1] == j:
                    if filling:
                        where[made, 0], where[made, 1], where[made, 2] = j, counts[c, 2], counts[c, 3]
                        where[made, 3] = table[s] if len(table) else 0
                        amount[made] = share[s] * weight[c]
                    made += 1
                    c += 1
            shift_start[i + 1] = made
        if not filling:
            where, amount = np.empty((made, 4), np.int32), np.empty(made, np.float32)
    return shift_start, where, amount
