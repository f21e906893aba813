"""Recovering the `target_sum` and the logarithm of expression values, from the values themselves.

Counts are integers. So in a cell of depth `d` that was normalised to the total `T`, the values are multiples of the
unit `T / d`, also in a subset of the genes. That identifies the logarithm, and the units of several cells identify `T`.
"""

from typing import Any, NamedTuple

import numpy as np

_LOG_SCALES = (1.0, 0.0, np.log(2), np.log(10))
"""The natural logarithms of the bases that are tried. 0 stands for no logarithm."""
_VALUE_TOLERANCE = 1e-4
_MAX_SECOND_COUNT = 100
"""The limit on a cell's second smallest count. A wrong logarithm gives huge ratios, which round to integers."""
_DEPTH_TOLERANCE = 2e-6
"""The relative rounding error of a ratio of two units in single precision."""
_MAX_DEPTH = 50_000
"""Beyond it, `_DEPTH_TOLERANCE` no longer distinguishes integers from other numbers."""
_DEPTH_SAMPLE_SIZE = 16
_MIN_DEPTH_SAMPLE_SIZE = 8
_MIN_INTEGER_FRACTION = 0.85
"""Below 1, since a cell without a count of 1 yields a multiple of its unit."""


class Normalization(NamedTuple):
    """The transformation from counts to the values of a matrix."""

    log_scale: float
    """The natural logarithm of the base, or 0 for values that were not log-transformed."""
    total: float | None = None
    """The `target_sum`, if it can be recovered."""
    has_all_genes: bool = False
    """Whether the matrix still has the genes over which `total` was summed."""
    is_counts: bool = False
    units: np.ndarray | None = None
    """The value of one count in each sampled cell, before the logarithm. It is set only if `total` is unknown."""

    def is_inconsistent_with(self, total: float) -> bool:
        """Return whether `units` contradict `total`. One cell suffices for that, whereas recovery requires several."""
        return self.units is not None and bool(_has_integer_depth(total, self.units).mean() < 0.5)

    def to_linear(self, values: Any) -> Any:
        """Invert the logarithm of dense or sparse `values`."""
        with np.errstate(over="ignore"):
            return np.expm1(values * self.log_scale) if self.log_scale else values

    def from_linear(self, values: np.ndarray) -> np.ndarray:
        """Invert `to_linear`."""
        return np.log1p(values) / self.log_scale if self.log_scale else values

    def __str__(self) -> str:
        total = f"a total of {self.total:,.5g}" if self.total else "an unknown total"
        logarithm = f"a logarithm of base {np.exp(self.log_scale):.3g}" if self.log_scale else "no logarithm"
        return f"{'counts' if self.is_counts else total} with {logarithm}"


def _is_integer(values: np.ndarray, tolerance: np.ndarray | float) -> np.ndarray:
    return np.abs(values - values.round()) <= tolerance


def _has_integer_depth(totals: np.ndarray | float, units: np.ndarray) -> np.ndarray:
    depths = totals / units
    return _is_integer(depths, _DEPTH_TOLERANCE * depths)


def _find_smallest_pairs(rows: np.ndarray) -> np.ndarray:
    """Return the two smallest distinct positive values of each row that has two."""
    pairs = []
    for row in rows:
        values = row[row > 0]
        smallest = values.min(initial=np.inf)
        larger = values[values > smallest * (1 + 10 * _VALUE_TOLERANCE)]
        if len(larger):
            pairs.append((smallest, larger.min()))
    return np.reshape(pairs, (-1, 2))


def _recover_total(units: np.ndarray) -> float | None:
    """Find the smallest total for which the depths ``total / units`` are integers."""
    _, first_indices = np.unique(np.log(units).round(3), return_index=True)  # equal depths add no evidence
    units = units[np.sort(first_indices)[:_DEPTH_SAMPLE_SIZE]]
    if len(units) < _MIN_DEPTH_SAMPLE_SIZE:
        return None
    totals = np.arange(1, _MAX_DEPTH) * np.sort(units)[len(units) // 2]
    is_possible = _has_integer_depth(totals[:, None], units).mean(axis=1) >= _MIN_INTEGER_FRACTION
    return float(totals[is_possible.argmax()]) if is_possible.any() else None


def _find_constant_total(linear_rows: np.ndarray) -> float | None:
    totals = linear_rows.sum(axis=1)
    totals = totals[totals > 0]
    is_constant = len(totals) > 1 and np.isfinite(totals).all() and np.ptp(totals) < _VALUE_TOLERANCE * totals.max()
    return float(totals.mean()) if is_constant else None


@np.errstate(all="ignore")  # inverting a logarithm that was never applied overflows
def infer_normalization(rows: np.ndarray) -> Normalization | None:
    """Infer the normalisation of a sample of `rows`, or return `None` if none is detected."""
    if not rows.min() >= 0:
        return None
    pairs = _find_smallest_pairs(rows)
    candidates = [Normalization(log_scale) for log_scale in _LOG_SCALES]

    def count_multiples(candidate: Normalization) -> int:
        unit, second = candidate.to_linear(pairs).T
        return int(np.count_nonzero(_is_integer(second / unit, _VALUE_TOLERANCE) & (second < _MAX_SECOND_COUNT * unit)))

    best = max(candidates, key=count_multiples)
    has_units = 2 * count_multiples(best) > len(pairs)
    units = best.to_linear(pairs[:, 0])
    may_be_coincidence = len(units) < _MIN_DEPTH_SAMPLE_SIZE and (units > 1 + _VALUE_TOLERANCE).all()
    if (
        has_units and _is_integer(units, _VALUE_TOLERANCE).all() and not may_be_coincidence
    ):  # a depth may divide the total
        return best._replace(is_counts=True)
    for candidate in [best] if has_units else candidates:
        if total := _find_constant_total(candidate.to_linear(rows)):
            return candidate._replace(total=total, has_all_genes=True)
    if not has_units:
        return None
    total = _recover_total(units)
    return best._replace(total=total) if total else best._replace(units=units)
