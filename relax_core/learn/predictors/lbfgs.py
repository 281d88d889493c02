"""Minimises several convex functions in step, by L-BFGS with backtracking (Nocedal and Wright, chapter 7)."""

from collections.abc import Callable

import numpy as np

from relax_core.compiled import dot, kernel
from relax_core.task.arrays import Array

_HISTORY, _ARMIJO, _SHRINKING = 8, 1e-4, 0.3
_POINT, _SLOPE, _DIRECTION, _PAIRS = range(4)  # the vectors of a function's state; the last are its history
_LOSS, _STEP, _MOVES, _CURVATURES = range(4)  # and its numbers


def minimised(measure: Callable[[Array, Array], tuple[Array, Array]], start: Array, flat: float, steps: int) -> Array:
    """From a float32 row for each function, until no slope is over `flat`.

    `measure(which, points)` gives those functions' float64 values and float32 slopes.
    """
    vectors = np.zeros((len(start), _PAIRS + 2 * _HISTORY, start.shape[1]), np.float32)
    numbers, tried, which = np.zeros((len(start), _CURVATURES + 2 * _HISTORY)), start.copy(), np.arange(len(start))
    numbers[:, _MOVES] = -1
    for _ in range(steps + 1):
        losses, slopes = measure(which, tried[which])
        if not len(which := which[: _advance(vectors, numbers, tried, which, losses, slopes, flat)]):
            break
    return vectors[:, _POINT].copy()


@kernel
def _advance(
    vectors: Array, numbers: Array, tried: Array, which: Array, losses: Array, slopes: Array, flat: float
) -> int:
    """Takes or shortens each function's step, and sets its next point. `which` then begins with those that go on."""
    going, size = 0, tried.shape[1]
    for at in range(len(which)):
        own, state, new, slope = vectors[which[at]], numbers[which[at]], tried[which[at]], slopes[at]
        point, last, direction, moves = own[_POINT], own[_SLOPE], own[_DIRECTION], int(state[_MOVES])
        if moves >= 0 and not losses[at] <= state[_LOSS] + _ARMIJO * state[_STEP] * dot(last, direction):
            state[_STEP] *= _SHRINKING
        else:
            scale = 1 / np.sqrt(dot(slope, slope) + 1e-30)
            if moves >= 0:
                slot = moves % _HISTORY
                move, turn = own[_PAIRS + slot], own[_PAIRS + _HISTORY + slot]
                for k in range(size):
                    move[k], turn[k] = new[k] - point[k], slope[k] - last[k]
                state[_CURVATURES + slot] = curvature = dot(move, turn)
                scale = curvature / dot(turn, turn)
            steep = 0
            for k in range(size):
                point[k], last[k], direction[k] = new[k], slope[k], -slope[k]
                steep += abs(slope[k]) > np.float32(flat)
            if not (steep and scale > 0):  # Only rounding makes the curvature 0 or less.
                continue
            state[_LOSS], state[_STEP], state[_MOVES] = losses[at], 1, moves + 1
            oldest = max(moves + 1 - _HISTORY, 0)
            for past in range(moves, oldest - 1, -1):
                slot = past % _HISTORY
                share = np.float32(dot(own[_PAIRS + slot], direction) / state[_CURVATURES + slot])
                state[_CURVATURES + _HISTORY + slot], turn = share, own[_PAIRS + _HISTORY + slot]
                for k in range(size):
                    direction[k] -= share * turn[k]
            for k in range(size):
                direction[k] *= np.float32(scale)
            for past in range(oldest, moves + 1):
                slot = past % _HISTORY
                back = dot(own[_PAIRS + _HISTORY + slot], direction) / state[_CURVATURES + slot]
                share, move = np.float32(state[_CURVATURES + _HISTORY + slot] - back), own[_PAIRS + slot]
                for k in range(size):
                    direction[k] += share * move[k]
        step = np.float32(state[_STEP])
        for k in range(size):
            new[k] = point[k] + step * direction[k]
        which[going] = which[at]
        going += 1
    return going
