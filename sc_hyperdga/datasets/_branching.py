from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._arguments import Seed, check_integer, check_rng
from ..geometry import move_to_origin

# Each type's parent, and the direction of its branch in degrees.
_TREE = {
    "stem": (None, 90),
    "A": ("stem", 150),
    "B": ("stem", 30),
    "A1": ("A", 195),
    "A2": ("A", 115),
    "B1": ("B", 65),
    "B2": ("B", -15),
}
_RESPONDING_TYPE = "A1"
_CONDITIONS = ["control", "treated"]

_ROOT_POINT = 0, -0.55
"""The start of the stem: below the origin, so that the tree is approximately centred."""

# Hyperbolic lengths. A higher standard deviation mixes neighbouring types, and a larger shift is easier to detect.
_BRANCH_LENGTH = 1.1
_CELL_STD = 0.11
_DONOR_STD = 0.015
_TREATMENT_SHIFT = 0.25

_VARIABLE_GENE_FRACTION = 0.4
"""The expected fraction of genes whose expression changes along a branch."""


class _BranchPoint(NamedTuple):
    """The end of a branch, where its children start."""

    point: np.ndarray
    log_rates: np.ndarray


def _follow_geodesics(start: np.ndarray, tangents: np.ndarray) -> np.ndarray:
    """Apply the exponential map at `start` to `tangents`, complex numbers whose moduli are hyperbolic lengths."""
    endpoints = np.tanh(np.abs(tangents) / 2) * np.exp(1j * np.angle(tangents))
    return move_to_origin(np.c_[endpoints.real, endpoints.imag], -start)


def branching(n_cells: int = 3000, *, n_genes: int = 60, n_donors: int = 6, rng: Seed = 0) -> AnnData:
    """Simulate a differentiation tree, sampled from each donor under two conditions.

    `stem` gives rise to `A` and `B`, and these to `A1`, `A2`, `B1` and `B2`. Treatment shifts `A1` and no other type.
    Donor effects are small. The embedding is simulated together with the counts, and not computed from them.

    Parameters
    ----------
    n_cells, n_genes, n_donors
        The size of the experiment.
    rng
        Seed or generator.

    Returns
    -------
    Counts in `X`; `cell_type`, `condition`, `donor` and `sample` in `obs`; and ``obsm["X_poincare"]``.

    Examples
    --------
    >>> hd.datasets.branching(500).shape
    (500, 60)
    """
    for name, value in ("n_cells", n_cells), ("n_genes", n_genes), ("n_donors", n_donors):
        check_integer(name, value, 1)
    generator = check_rng(rng)
    type_codes = generator.permutation(n_cells) % len(_TREE)
    condition_codes = generator.permutation(n_cells) % len(_CONDITIONS)
    donor_codes = generator.permutation(n_cells) % n_donors

    # The position of each cell along its branch, and its lateral offset.
    pseudotime = generator.uniform(size=n_cells)
    is_responding = (condition_codes == 1) & (type_codes == list(_TREE).index(_RESPONDING_TYPE))
    lateral_offsets = generator.normal(0, _CELL_STD, n_cells)
    lateral_offsets += generator.normal(0, _DONOR_STD, n_donors)[donor_codes]
    lateral_offsets[is_responding] += _TREATMENT_SHIFT

    # Effects on genes are additive on the log scale.
    donor_effects = generator.normal(0, 0.1, (n_donors, n_genes))
    treatment_effects = generator.normal(0, 0.5, n_genes)
    baseline = generator.normal(1.5, 0.5, n_genes)

    points = np.empty((n_cells, 2))
    rates = np.empty((n_cells, n_genes), np.float32)
    branch_points: dict[str | None, _BranchPoint] = {None: _BranchPoint(np.array(_ROOT_POINT), baseline)}
    for code, (name, (parent, degrees)) in enumerate(_TREE.items()):
        start = branch_points[parent]
        direction = np.exp(1j * np.radians(degrees))
        branch_effects = generator.normal(0, 1.5, n_genes) * (generator.uniform(size=n_genes) < _VARIABLE_GENE_FRACTION)
        endpoint = _follow_geodesics(start.point, np.array([_BRANCH_LENGTH * direction]))[0]
        branch_points[name] = _BranchPoint(endpoint, start.log_rates + branch_effects)
        if (cells := np.flatnonzero(type_codes == code)).size:
            axial_offsets = _BRANCH_LENGTH * pseudotime[cells] + generator.normal(0, _CELL_STD, len(cells))
            points[cells] = _follow_geodesics(start.point, (axial_offsets + 1j * lateral_offsets[cells]) * direction)
            effects = np.outer(pseudotime[cells], branch_effects) + np.outer(is_responding[cells], treatment_effects)
            rates[cells] = np.exp(start.log_rates + effects + donor_effects[donor_codes[cells]])

    donor_names = [f"donor{k + 1}" for k in range(n_donors)]
    obs = {
        "cell_type": pd.Categorical.from_codes(type_codes, list(_TREE)),
        "condition": pd.Categorical.from_codes(condition_codes, _CONDITIONS),
        "donor": pd.Categorical.from_codes(donor_codes, donor_names),
        "sample": pd.Categorical.from_codes(
            2 * donor_codes + condition_codes, [f"{d}_{c}" for d in donor_names for c in _CONDITIONS]
        ),
    }
    return AnnData(
        generator.poisson(rates).astype(np.float32),
        obs=pd.DataFrame(obs, index=[f"cell{k}" for k in range(n_cells)]),
        var=pd.DataFrame(index=[f"gene{k}" for k in range(n_genes)]),
        obsm={"X_poincare": points},
    )
