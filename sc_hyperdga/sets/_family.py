"""Sets as unions of atoms: their divergences, and derived sets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

_DAMPING = 1e-3
"""The ε added to each atom's q in Σ p log(p / (q + ε)). Lower values are closer to the undamped Kullback-Leibler
divergence, which is infinite where q is 0."""
_MAX_FULLY_DAMPED_ATOMS = 100
"""An atom whose fraction of the total mass is below the reciprocal of this value gets a proportionally smaller ε, which
bounds the added mass."""

_Operation = Callable[[np.ndarray, np.ndarray], np.ndarray]
_OPERATIONS: list[_Operation] = [np.intersect1d, np.union1d, np.setdiff1d, lambda a, b: np.setdiff1d(b, a)]


def build_incidence_matrix(rows: list[np.ndarray], n_columns: int) -> sparse.csr_array:
    """Build a binary matrix whose row i has ones at the column indices `rows[i]`."""
    indptr = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(indptr[-1]), np.concatenate(rows), indptr), (len(rows), n_columns))


@dataclass(frozen=True)
class Family:
    """Non-empty sets. An atom is an equivalence class of elements that belong to the same sets."""

    members: sparse.csr_array
    """The sets × atoms incidence matrix, with sorted indices."""
    atom_sizes: np.ndarray
    volumes: np.ndarray
    """The size of each set, which determines the entropy of its Gaussian."""
    core_overlaps: np.ndarray | None = None
    """For sets expanded from cores of size `volumes`: entry (i, j) is the volume of core j that lies in set i."""

    @classmethod
    def from_members(cls, members: sparse.csr_array, weights: np.ndarray, volumes: np.ndarray) -> Self:
        """Group the elements of the sets × elements matrix `members` into atoms, independently of element order."""
        # An element's hash is the sum of random keys of its sets, so it is 0 for an element in no set.
        keys = np.random.default_rng(0).integers(1, 2**64, len(volumes), np.uint64)
        hashes = members.astype(np.uint64).T @ keys
        unique_hashes, first_element, atom_index = np.unique(hashes, return_index=True, return_inverse=True)
        is_in_any_set = unique_hashes != 0
        return cls(
            members[:, first_element[is_in_any_set]].sorted_indices(),
            np.bincount(atom_index, weights)[is_in_any_set],
            volumes,
        )

    @property
    def atom_indices(self) -> list[np.ndarray]:
        """The indices of the atoms of each set."""
        return np.split(self.members.indices.astype(np.int64), self.members.indptr[1:-1])

    @cached_property
    def intersection_sizes(self) -> np.ndarray:
        """The size of the intersection of each pair of sets."""
        return (self.members.multiply(self.atom_sizes).tocsr() @ self.members.T).toarray()

    @property
    def shared_volumes(self) -> np.ndarray:
        """For each pair of sets, the volume of the smaller set that lies in the larger."""
        if self.core_overlaps is None:
            return self.intersection_sizes
        is_larger = (np.sign(self.volumes[:, None] - self.volumes) + 1) / 2
        return self.core_overlaps * is_larger + (self.core_overlaps * is_larger).T

    def deduplicate_sets(self) -> tuple[Family, np.ndarray]:
        """Return the family of distinct sets, and the index in it of each original set."""
        index_by_key: dict[tuple[bytes, float], int] = {}
        keys = zip(map(np.ndarray.tobytes, self.atom_indices), self.volumes, strict=True)
        distinct_index = np.array([index_by_key.setdefault(key, len(index_by_key)) for key in keys])
        first_index = np.unique(distinct_index, return_index=True)[1]
        core_overlaps = None if self.core_overlaps is None else self.core_overlaps[np.ix_(first_index, first_index)]
        return Family(
            self.members[first_index], self.atom_sizes, self.volumes[first_index], core_overlaps
        ), distinct_index

    def compute_jensen_shannon(self) -> np.ndarray:
        """Return the pairwise Jensen-Shannon divergences of the uniform distributions on the sets, in bits."""
        intersection_sizes = self.intersection_sizes
        sizes = intersection_sizes.diagonal()[:, None]
        half_similarity = intersection_sizes / sizes * np.log2(1 + sizes / sizes.T) / 2
        return (1 - (half_similarity + half_similarity.T)).clip(0)

    def compute_damped_kl(self) -> np.ndarray:
        """Return the pairwise damped Kullback-Leibler divergences (row : column) of the atom histograms, in nats."""
        damping = _DAMPING * np.minimum(1, _MAX_FULLY_DAMPED_ATOMS * self.atom_sizes / self.atom_sizes.sum())
        p = self.members.multiply(self.atom_sizes).tocsr()
        p.data /= np.repeat(p.sum(axis=1), np.diff(p.indptr))
        ratios = p.data / damping[p.indices]
        disjoint_kl = np.add.reduceat(p.data * np.log(ratios), p.indptr[:-1])
        correction = sparse.csr_array((np.log1p(ratios), p.indices, p.indptr), p.shape)
        return (disjoint_kl[:, None] - (p @ correction.T).toarray()).clip(0)

    def _iterate_derivations(self, rng: np.random.Generator) -> Iterator[tuple[int, int, _Operation]]:
        """Yield two set indices and an operation, in random order.

        Unions of disjoint sets come last, because they constrain the layout least.
        """
        is_intersecting = self.intersection_sizes > 0
        union_only: list[_Operation] = [np.union1d]
        for pair_mask, operations in (is_intersecting, _OPERATIONS), (~is_intersecting, union_only):
            i, j = np.nonzero(np.triu(pair_mask, 1))
            for k in rng.permutation(len(i) * len(operations)):
                operation_index, pair_index = divmod(k, len(i))
                yield i[pair_index], j[pair_index], operations[operation_index]

    def add_derived_sets(self, max_count: int, rng: np.random.Generator) -> Family:
        """Return a family extended by up to `max_count` random new intersections, unions and differences."""
        if not max_count:
            return self
        rows = self.atom_indices
        volumes = self.volumes.tolist()
        seen = {b"", *map(np.ndarray.tobytes, rows)}
        density = self.volumes / (self.members @ self.atom_sizes)
        for i, j, operation in self._iterate_derivations(rng):
            atoms = operation(rows[i], rows[j])
            if atoms.tobytes() not in seen:
                seen.add(atoms.tobytes())
                rows.append(atoms)
                volumes.append(self.atom_sizes[atoms].sum() * np.sqrt(density[i] * density[j]))
                if len(rows) == len(self.volumes) + max_count:
                    break
        return Family(build_incidence_matrix(rows, len(self.atom_sizes)), self.atom_sizes, np.array(volumes))
