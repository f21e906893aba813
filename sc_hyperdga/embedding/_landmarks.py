"""Shortest-path distances to landmark cells, and the initial embedding and springs derived from them."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._compile import jit_kernel
from .._parallel import CHUNK_SIZE, map_in_threads

SPRINGS_PER_EPOCH = 24
"""Number of springs that act on a cell in one epoch. More give less noisy forces and slower epochs."""
PATH_LENGTH_EXPONENT = 1.33
"""Path lengths are raised to this power. Higher values separate branches and compress neighbourhoods."""
MEAN_TARGET_DISTANCE = 1.8
"""Mean distance in the embedding. Higher values make it more tree-like, and concentrate cells near the boundary of the
ball."""
_PIVOT_COUNT_BOUNDS = 32, 256
_PIVOT_MATRIX_SIZE = 2**22
"""Target size of the pivots × cells matrix. It sets the number of pivots, within `_PIVOT_COUNT_BOUNDS`. More pivots
cost time and memory."""
DISTANCE_OFFSET = 0.9
"""A target distance has the stress weight ``(DISTANCE_OFFSET + distance) ** -3``."""


class Springs(NamedTuple):
    """The landmark, target distance and weight of each spring, with one row per cell."""

    landmark: np.ndarray
    target: np.ndarray
    weight: np.ndarray


@jit_kernel
def _run_dijkstra(
    start: np.ndarray, neighbor: np.ndarray, length: np.ndarray, source: int, distance: np.ndarray
) -> None:
    """Write the shortest-path lengths from `source` to `distance`. Unlike SciPy's Dijkstra, this releases the GIL.

    A queue entry packs the bits of a distance (high 32 bits) and a cell index (low 32 bits).
    """
    distance_bits = distance.view(np.int32)
    queue = [np.int64(source)]
    distance[source] = 0
    while queue:
        entry = heapq.heappop(queue)
        u = np.uint32(entry)
        if entry >> 32 != distance_bits[u]:  # stale entry: a shorter path was found
            continue
        for k in range(start[u], start[u + 1]):
            v = neighbor[k]
            path_length = distance[u] + length[k]
            if path_length < distance[v]:
                distance[v] = path_length
                heapq.heappush(queue, np.int64(distance_bits[v]) << 32 | np.int64(v))


def compute_target_distances(graph: sparse.csr_array, landmarks: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return the landmarks × cells matrix of target distances.

    They are a scaled power of the path lengths, which separates branches and suits hyperbolic space.
    """
    targets = np.full((len(landmarks), graph.shape[0]), np.inf, np.float32)
    start = graph.indptr.astype(np.uint64)
    neighbor = graph.indices.astype(np.uint32)
    length = (graph.data / graph.data.max()).astype(np.float32)

    def fill_row(row: int) -> None:
        _run_dijkstra(start, neighbor, length, landmarks[row], targets[row])
        targets[row] **= PATH_LENGTH_EXPONENT

    map_in_threads(fill_row, range(len(landmarks)), n_jobs=n_jobs, title="Shortest paths")
    targets *= MEAN_TARGET_DISTANCE / targets.mean(dtype=float)
    return targets


def compute_pivot_mds(targets: np.ndarray, n_components: int) -> np.ndarray:
    """Return Euclidean coordinates of the cells by pivot MDS, with the first rows of `targets` as pivots."""
    n_pivots = np.clip(max(n_components, _PIVOT_MATRIX_SIZE // targets.shape[1]), *_PIVOT_COUNT_BOUNDS)
    centered = np.square(targets[:n_pivots])
    for axis in 0, 1:
        centered -= centered.mean(axis, keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eigh((centered @ centered.T).astype(float))
    eigenvalues = eigenvalues[::-1][:n_components]
    eigenvectors = eigenvectors[:, ::-1][:, :n_components]
    points = centered.T @ (eigenvectors * eigenvalues.clip(1e-6 * eigenvalues[0] + 1e-30) ** -0.25).astype(np.float32)
    return np.pad(points.astype(float), ((0, 0), (0, n_components - len(eigenvalues))))


@jit_kernel
def _sample_landmarks(
    targets: np.ndarray, landmarks: np.ndarray, phases: np.ndarray, springs: Springs, start: int
) -> None:
    """Fill `springs` for the chunk of cells that begins at `start`, by systematic sampling of `landmarks`.

    The probability is proportional to the cube root of the stress weight. The remaining factor is the spring's weight.
    """
    n_springs = springs.landmark.shape[1]
    sampling_weights = np.empty(len(landmarks))
    n_spring_batches = n_springs // SPRINGS_PER_EPOCH
    for i in range(start, min(start + CHUNK_SIZE, targets.shape[1])):
        total_weight = 0.0
        for row in range(len(landmarks)):
            sampling_weights[row] = 1 / (DISTANCE_OFFSET + targets[row, i])
            total_weight += sampling_weights[row]
        row = 0
        cumulative_weight = sampling_weights[0]
        for k in range(n_springs):
            while cumulative_weight < (k + phases[i]) * total_weight / n_springs and row < len(landmarks) - 1:
                row += 1
                cumulative_weight += sampling_weights[row]
            # Assign the draws to the batches round-robin, so that each batch samples all the landmarks.
            column = k % n_spring_batches * SPRINGS_PER_EPOCH + k // n_spring_batches
            springs.landmark[i, column] = landmarks[row]
            springs.target[i, column] = targets[row, i]
            springs.weight[i, column] = sampling_weights[row] ** 2


def sample_springs(
    targets: np.ndarray, landmarks: np.ndarray, n_spring_batches: int, rng: np.random.Generator, n_jobs: int | None
) -> Springs:
    """Sample `n_spring_batches` batches of springs per cell, one batch per epoch, favouring near landmarks."""
    n = targets.shape[1]
    n_springs = n_spring_batches * SPRINGS_PER_EPOCH
    springs = Springs(np.empty((n, n_springs), np.uint32), *np.empty((2, n, n_springs), np.float32))
    phases = rng.random(n)
    map_in_threads(
        lambda start: _sample_landmarks(targets, landmarks, phases, springs, start),
        range(0, n, CHUNK_SIZE),
        n_jobs=n_jobs,
    )
    return springs
