"""The steps of a transformer between its matrix products. Each is one call, during which other threads run Python."""

import numpy as np

from relax_core.compiled import dot, kernel
from relax_core.task.arrays import Array

# Abramowitz and Stegun's 7.1.28, highest power first: erfc(x) is this polynomial to the power -16, within 3e-7.
_ERFC = tuple(map(np.float32, (4.30638e-5, 2.765672e-4, 1.520143e-4, 9.2705272e-3, 4.22820123e-2, 7.05230784e-2, 1)))


@kernel
def attend(query: Array, asking: Array, key: Array, value: Array, starts: Array) -> Array:
    """Attention within each text. All are [tokens, heads, width], and a key or value of one head serves every head.

    Text t has the queries from asking[t] to asking[t + 1], and likewise the keys and values by `starts`.
    """
    mixed, weights = np.zeros_like(query), np.empty(len(key), np.float32)
    for text in range(len(starts) - 1):
        first, end = starts[text], starts[text + 1]
        for head in range(query.shape[1]):
            own = head % key.shape[1]
            for row in range(asking[text], asking[text + 1]):
                most, total = np.float32(-np.inf), np.float32(0)
                for other in range(first, end):
                    weights[other] = dot(query[row, head], key[other, own])
                    most = max(most, weights[other])
                for other in range(first, end):
                    weights[other] = np.exp(weights[other] - most)
                    total += weights[other]
                for other in range(first, end):
                    share = weights[other] / total
                    for k in range(np.uint64(query.shape[2])):
                        mixed[row, head, k] += share * value[other, own, k]
    return mixed


@kernel
def add_and_norm(x: Array, added: Array, scale: Array, shift: Array) -> None:
    """The layer norm of x + added, in place."""
    width = x.shape[1]
    ones = np.ones(width, np.float32)
    for row in range(len(x)):
        for k in range(width):
            x[row, k] += added[row, k]
        mean = np.float32(dot(x[row], ones) / width)
        for k in range(width):
            x[row, k] -= mean
        factor = np.float32((dot(x[row], x[row]) / width + 1e-12) ** -0.5)
        for k in range(width):
            x[row, k] = x[row, k] * factor * scale[k] + shift[k]


@kernel
def gelu(x: Array, bias: Array) -> None:
    """GELU of x + bias, in place."""
    a, b, c, d, e, f, one = _ERFC
    for row in range(len(x)):
        for k in range(x.shape[1]):
            value = x[row, k] + bias[k]
            z = abs(value) * np.float32(0.5**0.5)
            power = (((((a * z + b) * z + c) * z + d) * z + e) * z + f) * z + one
            for _ in range(4):
                power *= power
            x[row, k] = max(value, np.float32(0)) - abs(value) * np.float32(0.5) / power
