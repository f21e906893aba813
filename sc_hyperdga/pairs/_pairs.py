"""The input of every score: point sets, and the pairs of sets to compare."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..geometry import check_points

REST = -1
"""Sentinel for the second set of a pair: the union of all other sets in the stratum of the first."""


class Pairs(NamedTuple):
    """Concatenated sets of validated points, and pairs of distinct, non-empty sets."""

    points: np.ndarray
    start: np.ndarray
    """Set s is ``points[start[s]:start[s + 1]]``."""
    sets: np.ndarray
    """The two set indices of each pair. The second index is `REST` in all pairs or in none."""
    sets_per_stratum: int
    """Each stratum consists of this number of consecutive sets."""

    @classmethod
    def from_arrays(cls, a: ArrayLike, b: ArrayLike) -> Self:
        """Validate `a` and `b`, and return them as a single pair."""
        a = check_points(a, name="a")
        b = check_points(b, name="b")
        if a.shape[1] != b.shape[1]:
            raise ValueError(f"a has {a.shape[1]} dimensions and b has {b.shape[1]}: they must be in the same space.")
        return cls(np.concatenate([a, b]), np.cumsum([0, len(a), len(b)]), np.array([[0, 1]]), 2)

    @property
    def is_against_rest(self) -> bool:
        """Whether each set is compared with the rest of its stratum."""
        return bool(self.sets[0, 1] == REST)

    @property
    def sizes(self) -> np.ndarray:
        """The number of points in each of the two sets of each pair."""
        sizes = np.diff(self.start)[self.sets]
        if self.is_against_rest:
            sizes[:, 1] = (
                np.diff(self.start[:: self.sets_per_stratum])[self.sets[:, 0] // self.sets_per_stratum] - sizes[:, 0]
            )
        return sizes

    @property
    def can_merge(self) -> bool:
        """Whether it is possible and faster to triangulate each set once and merge the graphs of each pair."""
        return self.points.shape[1] <= 2 and not self.is_against_rest and len(np.unique(self.sets)) < self.sets.size

    def get_rest_points(self, set_index: int) -> np.ndarray:
        """Return the points of all other sets in the stratum of `set_index`."""
        first_set = set_index - set_index % self.sets_per_stratum
        low, high = self.start[[first_set, first_set + self.sets_per_stratum]]
        return np.concatenate([self.points[low : self.start[set_index]], self.points[self.start[set_index + 1] : high]])

    def get_set_points(self, set_index: int) -> np.ndarray:
        """Return the points of the set `set_index`."""
        return self.points[self.start[set_index] : self.start[set_index + 1]]
