"""The F test of a difference between the means of samples."""

import numpy as np

from sc_hyperdga.inference._permutations import CellDesign, Samples
from sc_hyperdga.inference.model._linear import compare_means


def test_false_positive_rate_is_controlled_with_unequal_sample_sizes():
    rng = np.random.default_rng(0)
    replicate = np.repeat(np.arange(13), [5] * 3 + [100] * 10)
    samples = Samples(replicate < 3, CellDesign(np.zeros_like(replicate), replicate))
    pvalues = [compare_means(samples, rng.normal(size=(len(replicate), 4))).pvalue for _ in range(400)]
    assert np.mean(np.array(pvalues) <= 0.05) < 0.07
