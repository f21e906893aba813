"""The hyperbolic distance formula, for arrays and for kernels.

Both versions take the *half chord* sinh(d / 2) = |x - y| / sqrt(gap(x) gap(y)), so that each caller can compute it
in the most efficient way for its data.
"""

import numpy as np

from .._compile import jit_inline

_SERIES_THRESHOLD = 0.01
"""Below this half chord the logarithm loses precision, and four terms of the Taylor series reach full precision."""


def half_chords_to_distances(half_chords: np.ndarray) -> np.ndarray:
    """Convert `half_chords` to hyperbolic distances."""
    return 2 * np.arcsinh(half_chords)


@jit_inline
def half_chord_to_distance(half_chord: float) -> float:
    """Convert `half_chord` to a hyperbolic distance. The logarithm takes half the time of `arcsinh`."""
    square = half_chord * half_chord
    if half_chord > _SERIES_THRESHOLD:
        return 2 * np.log(half_chord + np.sqrt(1 + square))
    return 2 * (half_chord - half_chord**3 * (1 / 6 - square * (3 / 40 - square * 15 / 336)))
