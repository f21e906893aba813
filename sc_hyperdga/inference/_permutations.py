"""The cells and samples of a comparison, and the restricted permutations of their group labels."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

MAX_REPLICATES = 2_000
_PERMUTATION_CHUNK_SIZE = 1_000


class CellDesign(NamedTuple):
    """The block code and replicate code of each cell. Codes start at 0, and are all 0 if the column is absent."""

    block_code: np.ndarray
    replicate: np.ndarray


class PermutationOptions(NamedTuple):
    """The maximum number of random permutations, and their seed."""

    max_count: int
    seed: int


def mask_informative_blocks(group_indicator: np.ndarray, block_code: np.ndarray) -> np.ndarray:
    """Return whether each cell is in a block that contains both groups."""
    n_in_group = np.bincount(block_code, group_indicator)
    return ((n_in_group > 0) & (n_in_group < np.bincount(block_code)))[block_code]


def find_run_slices(values: np.ndarray) -> list[slice]:
    """Return a slice for each run of equal consecutive `values`."""
    bounds = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return list(map(slice, bounds[:-1], bounds[1:], strict=True))


class Samples:
    """A sample is the cells of one replicate in one group. Samples are sorted by block, then replicate, then group."""

    def __init__(self, group_indicator: np.ndarray, design: CellDesign) -> None:
        keys = (design.block_code.astype(np.int64) * MAX_REPLICATES + design.replicate) * 2 + group_indicator
        unique_keys, self.sample_of_cell, self.sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self.group_indicator = unique_keys % 2 == 1
        self.block_code, self.replicate = np.divmod(unique_keys // 2, MAX_REPLICATES)
        self.is_paired = np.isin(unique_keys ^ 1, unique_keys)
        """Whether a sample's replicate has a second sample in the same block, with which it can swap labels."""

    def __len__(self) -> int:
        return len(self.group_indicator)

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Average `values`, which has a row for each cell, over each sample."""
        return np.transpose([np.bincount(self.sample_of_cell, column) for column in values.T]) / self.sizes[:, None]

    @cached_property
    def _unpaired_indices(self) -> list[np.ndarray]:
        """For each block, the indices of the unpaired samples, whose labels are permuted among themselves."""
        return [block.start + np.flatnonzero(~self.is_paired[block]) for block in find_run_slices(self.block_code)]

    @cached_property
    def permutation_count(self) -> int:
        """The number of distinct permutations of the group labels that the design allows."""
        block_counts = [math.comb(len(rows), int(self.group_indicator[rows].sum())) for rows in self._unpaired_indices]
        return 2 ** (int(self.is_paired.sum()) // 2) * math.prod(block_counts)

    @cached_property
    def is_block_balanced(self) -> list[bool]:
        """For each block, whether the groups have equal sample counts, so that a permutation inverts all its labels."""
        return [2 * int(self.group_indicator[rows].sum()) == len(rows) for rows in self._unpaired_indices]

    def _swap_pairs(self, label_matrix: np.ndarray, swaps: np.ndarray) -> np.ndarray:
        label_matrix[:, self.is_paired] ^= swaps.repeat(2, axis=1)
        return label_matrix

    def _enumerate_permutations(self) -> Iterator[np.ndarray]:
        n_pairs = int(self.is_paired.sum()) // 2
        block_subsets = [
            np.array(list(combinations(rows, self.group_indicator[rows].sum())), int) for rows in self._unpaired_indices
        ]
        for start in range(0, self.permutation_count, _PERMUTATION_CHUNK_SIZE):
            indices = np.arange(start, min(start + _PERMUTATION_CHUNK_SIZE, self.permutation_count))
            swaps = indices[:, None] >> np.arange(n_pairs) & 1 > 0
            label_matrix = np.tile(self.group_indicator & self.is_paired, (len(indices), 1))
            quotient = indices >> n_pairs
            for subsets in block_subsets:
                quotient, digit = np.divmod(quotient, len(subsets))
                label_matrix[np.arange(len(indices))[:, None], subsets[digit]] = True
            yield self._swap_pairs(label_matrix, swaps)

    def _draw_permutations(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        yield self.group_indicator[None]
        for start in range(0, count, _PERMUTATION_CHUNK_SIZE):
            label_matrix = np.tile(self.group_indicator, (min(_PERMUTATION_CHUNK_SIZE, count - start), 1))
            for rows in self._unpaired_indices:
                label_matrix[:, rows] = rng.permuted(label_matrix[:, rows], axis=1)
            yield self._swap_pairs(label_matrix, rng.random((len(label_matrix), int(self.is_paired.sum()) // 2)) < 0.5)

    def generate_permutations(self, n_permutations: int, seed: int) -> Iterator[np.ndarray]:
        """Yield chunks of permuted group indicators, as permutations × samples.

        If there are at most ``n_permutations + 1`` permutations, enumerate all of them. Otherwise yield the identity
        and `n_permutations` random ones.
        """
        if self.permutation_count <= n_permutations + 1:
            return self._enumerate_permutations()
        return self._draw_permutations(n_permutations, np.random.default_rng(seed))
