"""Part responses as sparse sums of the sparselets' responses."""

import numpy as np

from sparselets.cpu.target import WORDS
from sparselets.cpu.vector import full, item, load, multiply_fraction, prefetch, store
from sparselets.model.types import PART
from sparselets.pipeline.arrays import Shorts, Words
from sparselets.pipeline.jit import kernel

CHUNK = 128 if WORDS == 16 else 64  # positions; this much of every atom's response stays in the first cache


@kernel
def reconstruct(
    basis: Shorts,
    first: int,
    count: int,
    stride: int,
    side: int,
    atoms: Words,
    fractions: Shorts,
    filters: Words,
    out: Shorts,
    at: int,
) -> None:
    """out[i, at + p] is the response of part filters[i] at position first + p, for p below `count`.

    Each tile's sum is made from aligned loads and then added where its part lies, up to 5 rows before `at`.
    """
    across, active, ahead = PART // side, atoms.shape[2], 0
    for position in range(0, count + (PART - side) * (stride + 1), CHUNK):
        for tile in range(across * across):
            target = at + position - side * (tile // across * stride + tile % across)
            for slot in range(len(filters)):
                if filters[slot] < 0:
                    break
                entry, where = (filters[slot] * across * across + tile) * active, slot * out.shape[1] + target
                # The next chunk is in more places than the processor follows by itself.
                ahead = ahead + 1 if ahead + 1 < len(basis) else 0
                for line in range(0, CHUNK, 32):
                    prefetch(basis, ahead * basis.shape[1] + first + position + CHUNK + line, 2)
                sums = load(out, where, CHUNK) if tile else full(CHUNK, 0, np.int16)
                for term in range(entry, entry + active):
                    response = load(basis, item(atoms, term) * basis.shape[1] + first + position, CHUNK)
                    sums += multiply_fraction(response, item(fractions, term))
                store(out, where, sums)
