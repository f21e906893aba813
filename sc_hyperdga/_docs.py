"""Descriptions of the parameters that several functions share."""

import re
from collections.abc import Callable
from typing import Any

_PARAMETERS = {
    "adata": "The cells, as an :class:`~anndata.AnnData`.",
    "groupby": "Column of `obs` that holds the groups. Cells with no label are excluded.",
    "use": "Key of `obsm` that holds points in the unit Poincaré ball, with or without its `X_`.",
    "groups": "The groups to use, in order. By default, all that have cells, except any named as `reference`.",
    "reference": 'A group or a list to compare each of `groups` with, by default `groups`. `"rest"` is all other '
    'labelled cells in the mask and stratum; `["rest"]` is a group of that name.',
    "within": "Column of `obs`. The comparison is repeated inside each of its levels, the strata.",
    "block": "Column of `obs`, such as the batch or sex. Groups are compared only inside its levels, and a level with "
    "one group adds nothing. It must be constant within each sample.",
    "mask": "Boolean array, or column of `obs`, that selects cells.",
    "a, b": "Points in the unit Poincaré ball, one in each row.",
    "rtol": "The Wasserstein distance exceeds a proven lower bound by at most this fraction of itself, or by 1e-11 "
    "of the largest distance. 0 is exact.",
    "divergence": '`"js"` for Jensen–Shannon, in bits, or `"kl"` for Kullback–Leibler, in nats, damped between sets.',
    "scale": '`"volume"` makes each Gaussian isotropic, with a product of stds equal to the size of its set. '
    '`"free"` then fits each std, so that the stds no longer encode the size.',
    "n_augment": "Number of intersections, unions and differences that are added to the fit but not reported. By "
    "default, up to 40 for a family of 3 to 8 sets, and otherwise none.",
    "keep_overlaps": "Add a penalty where two ellipses misstate the fraction of the smaller set that lies in the "
    "larger. `False` is the paper's objective, which can draw a subset outside its superset.",
    "weights": "The mass of every element, such as its importance. Sizes and overlaps are then sums of masses.",
    "method": 'In 3 or more dimensions, `"exact"` builds the whole graph, and `"sampled"` estimates the counts from '
    'random pairs of cells, to a standard error of at most 0.01. `"auto"` samples only where the graph is too '
    "expensive. Embeddings in 1 or 2 dimensions are always exact.",
    "rng": "Seed or generator. The same seed gives the same result.",
    "n_jobs": "Number of threads. By default, that of `joblib.parallel_config`, or else all cores. It never "
    "changes the result.",
    "key_added": "Instead of an accessor in `out`: the plain key to write.",
    "out": '`True` returns the result instead of writing it. ``A.uns["key"]`` or `"uns.key"` writes it under that key. '
    "See :ref:`what it may replace <overwriting>`.",
    "out: embedding": '`True` returns the points instead of writing anything. ``A.obsm["key"]`` or `"obsm.key"` writes '
    "them under that key. See :ref:`what it may replace <overwriting>`.",
    "ax": "Axes to draw on. By default, those of a new figure.",
    "show": "Show the figure. By default, if `scanpy.settings.autoshow` is set and no `ax` is given.",
    "save": "Write the figure into `scanpy.settings.figdir`, by default if `scanpy.settings.autosave` is set. A string "
    "is added to the file's name, and may end in `.pdf`, `.png` or `.svg`.",
}


def expand_shared_parameters[Function: Callable[..., Any]](function: Function) -> Function:
    """Expand each line ``{name}`` of a docstring into the description of that parameter.

    ``{name: variant}`` selects another description of the same parameter.
    """
    function.__doc__ = re.sub(
        r"^( *)\{([\w,: ]+)\}$",
        lambda match: f"{match[1]}{match[2].partition(':')[0]}\n{match[1]}    {_PARAMETERS[match[2]]}",
        function.__doc__ or "",
        flags=re.M,
    )
    return function
