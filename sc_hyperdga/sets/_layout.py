"""Initial means. Target distances come from the overlap for overlapping sets, and from shortest paths otherwise."""

import numpy as np

_NEIGHBOR_COUNT = 30
"""The number of most similar sets that each set has edges to. Higher values give more accurate distances, but slow the
shortest-path search."""
_SIMILARITY_EXPONENT = 0.85
"""The Bhattacharyya coefficient is approximately 1 - JS raised to this exponent."""
_MIN_SEPARATION = 0.02
"""The minimum Bhattacharyya distance due to the means. It prevents nested sets from starting at the same position."""
_RELAXATION_COUNT = 60
_DAMPING = 1.2
"""More relaxation iterations fit short distances better. More damping makes each step smaller and more stable."""


def _compute_target_distances(similarity: np.ndarray, stds: np.ndarray) -> np.ndarray:
    """Solve the Bhattacharyya coefficient for the distances of similar sets, and use shortest paths for other pairs."""
    from scipy.sparse.csgraph import shortest_path

    n, d = stds.shape
    std = stds[:, 0]
    variance = std[:, None] ** 2 + std**2
    concentric_log_coefficient = d / 2 * np.log(2 * np.outer(std, std) / variance)
    separation = concentric_log_coefficient - _SIMILARITY_EXPONENT * np.log(similarity.clip(1e-300))
    edge_lengths = np.sqrt(4 * variance * separation.clip(_MIN_SEPARATION))
    min_similarity = np.sort(similarity)[:, -min(n, _NEIGHBOR_COUNT), None].clip(1e-300)
    path_lengths = shortest_path(np.where(similarity >= min_similarity, edge_lengths, 0), "D", directed=False)
    disconnected_distance = path_lengths[np.isfinite(path_lengths)].max() + 4 * np.sqrt(variance)
    return np.where(np.isinf(path_lengths), disconnected_distance, path_lengths)


def _compute_classical_mds(distances: np.ndarray, d: int) -> np.ndarray:
    from scipy.linalg import eigh

    n = len(distances)
    gram = distances**2 / -2
    for axis in 0, 1:
        gram -= gram.mean(axis, keepdims=True)
    eigenvalues, eigenvectors = eigh(gram, subset_by_index=(max(n - d, 0), n - 1))
    return np.pad(eigenvectors * np.sqrt(eigenvalues.clip(0)), ((0, 0), (0, d - len(eigenvalues))))


class InitialLayout:
    """Target distances between the means, derived from `jensen_shannon`, and their classical MDS coordinates."""

    def __init__(self, jensen_shannon: np.ndarray, stds: np.ndarray) -> None:
        n, d = stds.shape
        self._stds = stds
        self._similarity = 1 - jensen_shannon - np.eye(n)
        self._distances = _compute_target_distances(self._similarity, stds)
        self._mds_coordinates = _compute_classical_mds(self._distances, d)

    def sample_means(self, rng: np.random.Generator) -> np.ndarray:
        """Add noise to the MDS coordinates, and relax them towards the target distances, favouring short ones."""
        from scipy.spatial.distance import cdist

        means = self._mds_coordinates + rng.normal(0, self._stds)
        weights = 1 / (self._distances + np.diag(np.full(len(means), np.inf))) ** 2
        weights /= _DAMPING * weights.sum(axis=1, keepdims=True)
        for _ in range(_RELAXATION_COUNT):
            coefficients = weights * (1 - self._distances / (cdist(means, means) + 1e-12))
            means += coefficients @ means - coefficients.sum(axis=1, keepdims=True) * means
        return means

    def sample_partners(self, n_sweeps: int, rng: np.random.Generator) -> np.ndarray:
        """Sample a partner for each set, with probability proportional to similarity, for each of `n_sweeps` sweeps."""
        weights = self._similarity.clip(0) + 1e-9
        return np.transpose([rng.choice(len(row), n_sweeps, p=row / row.sum()) for row in weights]).ravel()
