"""Many ids in one array of bytes, as kernels read them; and their BLAKE2b digests (RFC 7693)."""

import numpy as np

from relax_core.compiled import inlined, kernel, load_word
from relax_core.task.arrays import SEPARATOR, Array

_BLOCK = 128  # bytes
_IV = np.array(
    [
        *(0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1),
        *(0x510E527FADE682D1, 0x9B05688C2B3E6C1F, 0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179),
    ],
    np.uint64,
)
# For each round, the order in which it takes the block's words.
_ORDERS = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
_SIGMA = np.array([[int(digit, 16) for digit in order] for order in (_ORDERS.split() * 2)[:12]], np.uint8)


def laid_out(joined: bytes) -> tuple[Array, Array]:
    """Joined texts with room to read a whole block past the last; and where each ends."""
    text = np.frombuffer(bytearray().join([joined, SEPARATOR.encode(), bytes(_BLOCK)]), np.uint8)
    return text, (text == ord(SEPARATOR)).nonzero()[0]


@inlined
def word_of(text: Array, at: int, end: int) -> int:
    """The eight bytes from `at`, with zeros in place of those from `end` on."""
    half = 4 * min(max(end - at, 0), 8)  # One shift by 64 would be no shift at all.
    word: int = load_word(text, at) & ~(-1 << half << half)
    return word


@inlined
def _rotated(word: np.uint64, bits: int) -> np.uint64:
    return word >> np.uint64(bits) | word << np.uint64(64 - bits)


@inlined
def _mixed(
    a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64, x: np.uint64, y: np.uint64
) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    a += b + x
    d = _rotated(d ^ a, 32)
    c += d
    b = _rotated(b ^ c, 24)
    a += b + y
    d = _rotated(d ^ a, 16)
    c += d
    return a, _rotated(b ^ c, 63), c, d


@kernel
def digests(first: int, end: int, text: Array, ends: Array, size: int, found: Array) -> None:
    """Fills each text's row of `found` with the first words of its digest of `size` bytes. See `laid_out`."""
    state, block = np.empty(8, np.uint64), np.empty(16, np.uint64)
    for row in range(first, end):
        start, stop = ends[row - 1] + 1 if row else 0, ends[row]
        for k in range(8):
            state[k] = _IV[k]
        state[0] ^= np.uint64(0x01010000 | size)
        for at in range(start, max(stop, start + 1), _BLOCK):
            for k in range(16):
                block[k] = word_of(text, at + 8 * k, stop)
            a0, a1, a2, a3 = state[0], state[1], state[2], state[3]
            b0, b1, b2, b3 = state[4], state[5], state[6], state[7]
            c0, c1, c2, c3 = _IV[0], _IV[1], _IV[2], _IV[3]
            d0, d1 = _IV[4] ^ np.uint64(min(at + _BLOCK, stop) - start), _IV[5]
            d2, d3 = ~_IV[6] if at + _BLOCK >= stop else _IV[6], _IV[7]
            for r in range(len(_SIGMA)):
                a0, b0, c0, d0 = _mixed(a0, b0, c0, d0, block[_SIGMA[r, 0]], block[_SIGMA[r, 1]])
                a1, b1, c1, d1 = _mixed(a1, b1, c1, d1, block[_SIGMA[r, 2]], block[_SIGMA[r, 3]])
                a2, b2, c2, d2 = _mixed(a2, b2, c2, d2, block[_SIGMA[r, 4]], block[_SIGMA[r, 5]])
                a3, b3, c3, d3 = _mixed(a3, b3, c3, d3, block[_SIGMA[r, 6]], block[_SIGMA[r, 7]])
                a0, b1, c2, d3 = _mixed(a0, b1, c2, d3, block[_SIGMA[r, 8]], block[_SIGMA[r, 9]])
                a1, b2, c3, d0 = _mixed(a1, b2, c3, d0, block[_SIGMA[r, 10]], block[_SIGMA[r, 11]])
                a2, b3, c0, d1 = _mixed(a2, b3, c0, d1, block[_SIGMA[r, 12]], block[_SIGMA[r, 13]])
                a3, b0, c1, d2 = _mixed(a3, b0, c1, d2, block[_SIGMA[r, 14]], block[_SIGMA[r, 15]])
            for k, word in enumerate((a0 ^ c0, a1 ^ c1, a2 ^ c2, a3 ^ c3, b0 ^ d0, b1 ^ d1, b2 ^ d2, b3 ^ d3)):
                state[k] ^= word
        for k in range(found.shape[1]):
            found[row, k] = state[k]
