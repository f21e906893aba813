"""Hypothesis tests, effect sizes, local scores and Delaunay Component Analysis, on NumPy arrays."""

from ._comparison import Comparison, Experiment, compare_pairs
from ._confounding import is_confounded
from ._permutations import MAX_REPLICATES, CellDesign, PermutationOptions
from .model._pvalues import ALPHA, PValueResult, adjust_pvalues, combine_pvalues

__all__ = [
    "ALPHA",
    "MAX_REPLICATES",
    "CellDesign",
    "Comparison",
    "Experiment",
    "PValueResult",
    "PermutationOptions",
    "adjust_pvalues",
    "combine_pvalues",
    "compare_pairs",
    "is_confounded",
]
