"""A growing table of vectors, stored in 8 bits for approximate dot products."""

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.runtime.kernels import multiply_int8

BLOCK_SIZE = 4096  # vectors
MAX_VECTOR_CODE = 127
MAX_QUERY_CODE = 63
QUERY_ZERO_POINT = 64
MIN_SCALE = 1e-6


class VectorTable:
    """Not thread-safe. The last block is float32 until it is full. Growth adds a block, and copies nothing."""

    def __init__(self) -> None:
        self._blocks: list[_QuantizedBlock] = []
        self._tail: Floats = np.zeros((0, 0), np.float32)
        self._tail_count = 0

    def append_vector(self, vector: Floats) -> None:
        if not self._tail_count:
            self._tail = np.zeros((BLOCK_SIZE, len(vector)), np.float32)
        self._tail[self._tail_count] = vector
        self._tail_count = (self._tail_count + 1) % BLOCK_SIZE
        if not self._tail_count:
            self._blocks.append(_QuantizedBlock(self._tail))
            self._tail = np.zeros((0, len(vector)), np.float32)

    def replace_vector(self, index: int, vector: Floats) -> None:
        block_index, row = divmod(index, BLOCK_SIZE)
        if block_index < len(self._blocks):
            self._blocks[block_index].write_vectors(row, vector[None])
        else:
            self._tail[row] = vector

    def erase_vector(self, index: int) -> None:
        self.replace_vector(index, np.zeros(self._tail.shape[1], np.float32))

    def read_block(self, index: int) -> tuple[slice, Floats]:
        """Return the indices and the approximate vectors [N, width] of the block that holds the vector `index`."""
        block_index = index // BLOCK_SIZE
        is_quantized = block_index < len(self._blocks)
        vectors = self._blocks[block_index].read_vectors() if is_quantized else self._tail[: self._tail_count]
        return slice(block_index * BLOCK_SIZE, block_index * BLOCK_SIZE + len(vectors)), vectors

    def compute_scores(self, query: Floats) -> Floats:
        """Return the dot product of `query` [width] with each vector. The table must not be empty."""
        block_scores = [block.compute_scores(query) for block in self._blocks]
        return np.concatenate([*block_scores, self._tail[: self._tail_count] @ query])


class _QuantizedBlock:
    """Each coordinate is standardized, as their ranges differ widely. A scale for each vector prevents clipping."""

    def __init__(self, vectors: Floats) -> None:
        self._mean, self._std = vectors.mean(axis=0), np.maximum(vectors.std(axis=0), MIN_SCALE)
        self._codes = np.empty(vectors.T.shape, np.int8)  # the kernel is 3x faster with one column for each vector
        self._code_sums, self._scales = np.empty(len(vectors), np.int32), np.empty(len(vectors), np.float32)
        self.write_vectors(0, vectors)

    def write_vectors(self, start: int, vectors: Floats) -> None:
        """Overwrite the vectors from index `start` with `vectors` [N, width]."""
        indices = slice(start, start + len(vectors))
        codes, self._scales[indices] = _quantize((vectors - self._mean) / self._std, MAX_VECTOR_CODE)
        self._codes[:, indices], self._code_sums[indices] = codes.T, codes.sum(axis=1)

    def read_vectors(self) -> Floats:
        return np.asarray((self._codes * self._scales).T * self._std + self._mean)

    def compute_scores(self, query: Floats) -> Floats:
        query_codes, query_scale = _quantize(query * self._std, MAX_QUERY_CODE)
        products = multiply_int8((query_codes + QUERY_ZERO_POINT).astype(np.uint8), self._codes)
        products -= QUERY_ZERO_POINT * self._code_sums
        return np.asarray(products.astype(np.float32) * self._scales * query_scale + query @ self._mean)


def _quantize(values: Floats, max_code: int) -> tuple[Floats, Floats]:
    """Return whole numbers within ±`max_code`, and the scale of each vector along the last axis of `values`."""
    scales = np.maximum(np.abs(values).max(axis=-1), MIN_SCALE) / max_code
    return np.rint(values / scales[..., None]), scales
