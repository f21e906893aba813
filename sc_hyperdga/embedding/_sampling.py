"""Reproducible samples of cells."""

import numpy as np


def sample_cells(n_cells: int, count: int) -> np.ndarray:
    """Return `count` distinct random indices below `n_cells`, from a fixed seed."""
    return np.random.default_rng(0).permutation(n_cells)[:count]
