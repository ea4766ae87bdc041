"""Array helpers for vector code."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

Bytes = NDArray[np.uint8]
Shorts = NDArray[np.int16]
Words = NDArray[np.int32]  # often four channels to a word
Keys = NDArray[np.int64]
Table = NDArray[np.void]  # records


def aligned(size: int, dtype: DTypeLike) -> NDArray:
    """Zeros that start on a cache line, since a vector that straddles two costs two loads."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + length].view(dtype)


def as_words(pieces: list[NDArray[np.int8]]) -> Words:
    """8-bit weights laid end to end, four to a word."""
    words = aligned(sum(piece.size for piece in pieces) // 4, np.int32)
    if pieces:
        np.concatenate(pieces, axis=None, out=words.view(np.int8))
    return words


def records(*fields: str) -> np.dtype:
    """A record of int32 fields, laid out as the C struct with the same fields."""
    return np.dtype([(name, np.int32) for name in fields])


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step
