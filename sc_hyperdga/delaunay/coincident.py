"""Edge weights for coincident cells.

An edge between two sites is divided equally among the pairs of cells at its endpoints. The k cells of one site have
k - 1 edges, as in a spanning tree, divided equally among their pairs. Every edge count is a sum of these weights.

The functions accept scalars or arrays, and are callable from both Python and kernels.
"""

from typing import Any

from numba.extending import register_jitable

_jitable = register_jitable(error_model="numpy", forceinline=True)


@_jitable
def count_site_edges(size: Any) -> Any:
    """Count the edges among the `size` cells of one site."""
    return size - 1


@_jitable
def weight_pairs_in_site(n_pairs: Any, size: Any) -> Any:
    """Return the total weight of `n_pairs` pairs of cells within a site that has `size` cells."""
    return 2 * n_pairs / size


@_jitable
def weight_pairs_across_sites(n_pairs: Any, size: Any, other_size: Any) -> Any:
    """Return the total weight of `n_pairs` pairs across two adjacent sites with `size` and `other_size` cells."""
    return n_pairs / size / other_size


def count_total_site_edges(n_cells: Any, n_sites: Any) -> Any:
    """Sum :func:`count_site_edges` over `n_sites` sites that have `n_cells` cells in total."""
    return n_cells - n_sites
