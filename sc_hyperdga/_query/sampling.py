"""Reading submatrices of an expression matrix."""

from typing import Any

import numpy as np

from .._data.source import read_dense_rows, read_rows

SAMPLE_SIZE = 500
"""The number of cells on which a query and a reference are compared."""


def read_columns(matrix: Any, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Read the rows `cells` and the columns `genes` as a dense array."""
    return read_dense_rows(read_rows(matrix, cells)[:, genes], np.arange(len(cells)))
