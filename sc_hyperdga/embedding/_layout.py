"""The embedding pipeline: graph connection, shortest paths, pivot MDS, unfolding, refinement, t-SNE and centring."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._arguments import Seed
from .._parallel import map_in_threads, track_progress
from ..geometry import centroid, gap, move_to_origin
from ._forces import CELL_CHUNK_SIZE, Epoch, advance_layout
from ._graph import Features, connect_graph
from ._landmarks import SPRINGS_PER_EPOCH, compute_pivot_mds, compute_target_distances, sample_springs
from ._neighbors import compute_attraction_weights, compute_symmetric_affinities, rank_edges
from ._tsne import MAX_TSNE_DIMENSIONS, refine_with_tsne


class _WorkBudget(NamedTuple):
    """A count inversely proportional to the number of cells, within bounds, which keeps the total work constant."""

    work: int
    minimum: int
    maximum: int

    def compute_count(self, n_cells: int) -> int:
        return int(np.clip(self.work // n_cells, self.minimum, self.maximum))


_LANDMARK_BUDGET = _WorkBudget(work=2_500_000, minimum=64, maximum=1024)
"""More landmarks preserve finer structure and reduce the variance of scores between seeds. Each costs one shortest-path
search."""
_SPRING_BATCH_BUDGET = _WorkBudget(work=200_000, minimum=2, maximum=12)
"""Number of epochs after which the springs repeat. More batches use more landmarks and more memory."""
_REFINEMENT_EPOCH_BUDGET = _WorkBudget(work=400_000, minimum=50, maximum=300)
"""More epochs improve convergence and take longer. Unfolding uses half as many."""
_MIN_UNFOLDING_EPOCHS = 40
_UNFOLDING_STEP_SIZE = 0.4
_REFINEMENT_STEP_SIZE = 0.12
"""Larger steps move further per epoch, but oscillate more. The refinement step size decays to 0."""
_INITIAL_RADIUS = 0.1
"""The initial embedding is Euclidean, so it must be small enough for the curvature to be negligible."""
_INITIAL_NOISE_STD = 1e-4
"""Separates coincident cells. More noise would degrade the initial embedding."""
_MAX_CENTROID_SAMPLE_SIZE = 50_000
"""Maximum number of cells used for the centroid. More would be slower and barely change it."""


def _build_schedule(n_cells: int, n_spring_batches: int) -> list[Epoch]:
    """Return the unfolding epochs, with growing rest lengths, then the refinement epochs, with decaying step sizes."""
    n_refinement = _REFINEMENT_EPOCH_BUDGET.compute_count(n_cells)
    n_unfolding = max(_MIN_UNFOLDING_EPOCHS, n_refinement // 2)
    length_fractions = np.linspace(_INITIAL_RADIUS, 3, n_unfolding).clip(max=1)  # full length after about a third
    step_sizes = np.linspace(_REFINEMENT_STEP_SIZE, 0, n_refinement, endpoint=False)
    epochs = [
        Epoch(_UNFOLDING_STEP_SIZE, length_fraction, is_unfolded=False, first_spring=0)
        for length_fraction in length_fractions.tolist()
    ]
    epochs += [
        Epoch(step_size, length_fraction=1.0, is_unfolded=True, first_spring=0) for step_size in step_sizes.tolist()
    ]
    return [
        epoch._replace(first_spring=index % n_spring_batches * SPRINGS_PER_EPOCH) for index, epoch in enumerate(epochs)
    ]


def embed_graph(
    distances: sparse.csr_array, features: Features | None, n_components: int, rng: Seed, n_jobs: int | None
) -> np.ndarray:
    """Embed the graph `distances` in the Poincaré ball. Larger graphs use fewer landmarks and epochs."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    generator = np.random.default_rng(rng)
    n = distances.shape[0]
    graph = connect_graph(distances, features, generator)
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)  # improves the memory locality of neighbours
    graph = graph[order][:, order]
    landmarks = generator.permutation(n)[: _LANDMARK_BUDGET.compute_count(n)]
    targets = compute_target_distances(graph, landmarks, n_jobs)
    initial_points = compute_pivot_mds(targets, n_components)
    n_spring_batches = _SPRING_BATCH_BUDGET.compute_count(n)
    springs = sample_springs(targets, landmarks, n_spring_batches, generator, n_jobs)
    del targets
    ranks = rank_edges(graph)
    neighbors = compute_attraction_weights(graph, ranks)

    initial_points *= _INITIAL_RADIUS / (np.linalg.norm(initial_points, axis=1).max() + 1e-30)
    initial_points += generator.normal(0, _INITIAL_NOISE_STD, initial_points.shape)
    points = np.c_[initial_points, 1 / gap(initial_points)]
    velocity = np.zeros(initial_points.shape)
    next_points = np.empty_like(points)
    schedule = _build_schedule(n, n_spring_batches)
    for epoch in track_progress(schedule, len(schedule), "Embedding"):
        advance_chunk = partial(advance_layout, points, velocity, next_points, springs, neighbors, epoch)
        map_in_threads(advance_chunk, range(0, n, CELL_CHUNK_SIZE), n_jobs=n_jobs)
        points, next_points = next_points, points
    if n_components <= MAX_TSNE_DIMENSIONS:
        del springs, neighbors, advance_chunk
        points = refine_with_tsne(points, compute_symmetric_affinities(graph, ranks), n_jobs)
    points = points[np.argsort(order), :-1]
    return move_to_origin(points, centroid(points[:: 1 + n // _MAX_CENTROID_SAMPLE_SIZE]))
