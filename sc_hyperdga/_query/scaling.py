"""Recovering the parameters with which `sc.pp.scale` transformed a matrix."""

from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from .._data.labels import load_table
from .._data.source import read_dense_rows, read_rows
from .._parallel import split_cells

ROUNDING_TOLERANCE = 1e-4
"""The maximum rounding error of a single-precision scaled value, after scaling is inverted."""


class Scaling(NamedTuple):
    """The parameters of `sc.pp.scale`: each gene's subtracted mean and standard deviation, and `max_value`."""

    mean: np.ndarray
    std: np.ndarray
    max_value: float

    def scale_rows(self, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Scale `rows`, whose columns are `genes`."""
        return ((rows - self.mean[genes]) / self.std[genes]).clip(-self.max_value, self.max_value)

    def unscale_rows(self, rows: np.ndarray, genes: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        """Invert `scale_rows`, except for its clipping. Zeros are restored exactly."""
        values = rows * self.std[genes] + self.mean[genes]
        return np.where(np.abs(values) < ROUNDING_TOLERANCE * self.std[genes], 0, values)


def _make_scaling(mean: np.ndarray, std: np.ndarray, sample: np.ndarray) -> Scaling:
    """Infer the centring and clipping from a `sample` of scaled rows."""
    maximum = sample.max()
    is_clipped = len(np.unique(std[(sample == maximum).any(axis=0)])) > 1 or maximum.is_integer()
    return Scaling(mean * (sample.min() < 0), std, maximum if is_clipped else np.inf)


def _has_scaled_magnitude(mean: np.ndarray, std: np.ndarray, sample: np.ndarray) -> bool:
    """Return whether the sum of squares of an uncentred `sample` is nearer to that of scaled than of unscaled rows."""
    unscaled_squares = len(sample) * (mean**2 + std**2)[mean != 0]
    scaled_squares = unscaled_squares / std[mean != 0] ** 2
    is_above_midpoint = np.square(sample).sum() ** 2 > scaled_squares.sum() * unscaled_squares.sum()
    return is_above_midpoint == (scaled_squares.sum() > unscaled_squares.sum())


def read_stored_scaling(adata: AnnData, sample: np.ndarray) -> Scaling | None:
    """Read the moments in `var`, if a `sample` of a matrix's rows shows that this matrix was scaled with them."""
    for suffix in sorted(str(name).removeprefix("mean") for name in adata.var.columns if str(name).startswith("mean")):
        if f"std{suffix}" in adata.var.columns:  # with `mask=`, the names are "mean of ..." or "mean with mask"
            mean, std = load_table(adata.var[[f"mean{suffix}", f"std{suffix}"]]).to_numpy(float).T
            scaling = _make_scaling(np.nan_to_num(mean), np.nan_to_num(std, nan=1), sample)
            is_zero_restored = (scaling.unscale_rows(sample) == 0) & (mean != 0)  # never in a cell outside the mask
            covers_all_cells = not suffix or is_zero_restored.any(axis=1).all()
            if covers_all_cells and (sample.min() < 0 or _has_scaled_magnitude(mean, std, sample)):
                return scaling
    return None


def recompute_scaling(unscaled: Any, cells: np.ndarray, sample: np.ndarray) -> Scaling | None:
    """Compute the moments of the matrix `unscaled`, if scaling its rows `cells` with them yields `sample`."""
    from sklearn.preprocessing import StandardScaler

    n_cells = unscaled.shape[0]
    moments = StandardScaler(with_mean=False)
    for chunk in split_cells(np.arange(n_cells), unscaled.shape[1]):
        moments.partial_fit(read_rows(unscaled, chunk).astype(float))
    std = np.sqrt(moments.var_ * n_cells / (n_cells - 1))
    scaling = _make_scaling(moments.mean_, np.where(std > 0, std, 1), sample)
    rescaled = scaling.scale_rows(read_dense_rows(unscaled, cells), np.arange(len(std)))
    return scaling if np.allclose(rescaled, sample, rtol=1e-3, atol=1e-3) else None
