from typing import NamedTuple

import numpy as np
import torch

from ..delaunay import build_block_graphs
from ..delaunay.coincident import count_site_edges, weight_pairs_across_sites, weight_pairs_in_site
from ._points import Batches, Curvature, cast_like_inputs, compute_distances, read_batches

_BLOCK_SIZES = 8, 64
"""Points per batch in a block. In small blocks even distant batches share many edges, and so have a gradient."""
_MIN_MEAN_LENGTH = 1e-100


class _Blocks(NamedTuple):
    """Concatenated point sets, each with its own graph."""

    rows: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    """The weight of each block in the loss."""


def _sample_blocks(n: int, m: int, generator: torch.Generator | None) -> _Blocks:
    """Return one block of all ``n + m`` points, and a random partition into blocks for each of `_BLOCK_SIZES`.

    Points that do not fill a block, such as the surplus of the larger batch, are omitted from that partition.
    """
    device = None if generator is None else generator.device
    rows = [np.arange(n + m)[None]]
    for size in _BLOCK_SIZES:
        size = min(size, n, m)
        n_blocks = min(n, m) // size
        a, b = (torch.randperm(batch_size, generator=generator, device=device).cpu().numpy() for batch_size in (n, m))
        rows.append(np.hstack([indices[: n_blocks * size].reshape(n_blocks, size) for indices in (a, n + b)]))
    return _Blocks(
        rows=np.concatenate([indices.ravel() for indices in rows]),
        sizes=np.concatenate([np.full(len(indices), indices.shape[1]) for indices in rows]),
        weights=np.concatenate([np.full(len(indices), 1 / len(indices) / len(rows)) for indices in rows]),
    )


def _compute_loss(batches: Batches, blocks: _Blocks) -> torch.Tensor:
    graph = build_block_graphs(batches.points.detach().numpy()[blocks.rows], blocks.sizes)
    n_sites = len(graph.sites)
    block_of_cell = np.repeat(np.arange(len(blocks.sizes)), blocks.sizes)
    is_a = blocks.rows < batches.n_a
    site_sizes = np.bincount(graph.site_of_cell, minlength=n_sites)
    a_counts = np.bincount(graph.site_of_cell, is_a, n_sites)
    b_counts = site_sizes - a_counts
    block_of_site = np.empty(n_sites, int)
    block_of_site[graph.site_of_cell] = block_of_cell
    u, v = graph.edges.astype(int).T
    block_of_edge = torch.from_numpy(block_of_site[u])

    def sum_by_block(values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.bincount(block_of_site, values))

    # Coincident points share their site's gradient. The edges among them have the length 0, and so the weight 1.
    cells = torch.cat([batches.points, batches.gaps[:, None]], dim=1).index_select(0, torch.from_numpy(blocks.rows))
    sites = cells.new_zeros(n_sites, cells.shape[1]).index_add(
        0, torch.from_numpy(graph.site_of_cell.astype(int)), cells
    )
    sites = sites / torch.from_numpy(site_sizes)[:, None]
    u_sites, v_sites = (sites.index_select(0, torch.from_numpy(endpoints)) for endpoints in (u, v))
    lengths = compute_distances((u_sites - v_sites)[:, :-1], u_sites[:, -1] * v_sites[:, -1])
    n_coincident_edges = sum_by_block(count_site_edges(site_sizes).astype(float))
    n_edges = n_coincident_edges + torch.bincount(block_of_edge, minlength=len(n_coincident_edges))
    mean_lengths = (
        torch.zeros_like(n_coincident_edges).index_add(0, block_of_edge, lengths) / n_edges + _MIN_MEAN_LENGTH
    )
    weights = torch.exp(-lengths / mean_lengths.index_select(0, block_of_edge))

    heterogeneous_fractions = torch.from_numpy(
        weight_pairs_across_sites(a_counts[u] * b_counts[v] + b_counts[u] * a_counts[v], site_sizes[u], site_sizes[v])
    )
    heterogeneous_weights = sum_by_block(weight_pairs_in_site(a_counts * b_counts, site_sizes)).index_add(
        0, block_of_edge, weights * heterogeneous_fractions
    )
    n_a = np.bincount(block_of_cell, is_a)
    expected_fractions = torch.from_numpy(2 * n_a * (blocks.sizes - n_a) / (blocks.sizes * (blocks.sizes - 1)))
    return 1 - torch.from_numpy(blocks.weights) @ (
        heterogeneous_weights / (expected_fractions * n_coincident_edges.index_add(0, block_of_edge, weights))
    )


def hyperdga(
    a: torch.Tensor, b: torch.Tensor, *, curvature: Curvature = None, generator: torch.Generator | None = None
) -> torch.Tensor:
    r"""Compute a differentiable `adjusted`: near 0 for well-mixed batches, and near 1 for separated batches.

    On the edges of the exact hyperbolic Delaunay graph, with :math:`w = e^{-d / \tau}` and :math:`\tau` their mean
    length,

    .. math:: L = 1 - \frac{\sum_\text{heterogeneous} w}{c \sum_\text{all} w}, \qquad c = \frac{2nm}{N(N - 1)}

    The loss is the mean of :math:`L` on the full graph, on random blocks of 8 + 8 points, and on blocks of 64 + 64. It
    can be negative, and is not a divergence. Use it to train a network toward a fixed batch: see :doc:`/losses`.

    Parameters
    ----------
    a, b
        Points in the Poincaré ball, one in each row.
    curvature
        The sign is ignored: the ball has the radius :math:`1 / \sqrt{|c|}`. By default that of a geoopt tensor, or 1.
    generator
        The random number generator that samples the blocks. By default, PyTorch's global generator.

    Examples
    --------
    >>> from sc_hyperdga import losses
    >>> a = torch.tensor([[-0.5, 0], [-0.4, 0]], requires_grad=True)
    >>> losses.hyperdga(a, -a.detach()).backward()
    >>> bool(a.grad[1, 0] < 0)
    True
    """
    batches = read_batches(a, b, curvature)
    return cast_like_inputs(_compute_loss(batches, _sample_blocks(len(a), len(b), generator)), a, b)
