import numpy as np
from anndata import AnnData

from .. import geometry
from .._data.accessors import EmbeddingKey
from .._data.embedding_writer import hash_matrix, is_own_embedding, make_identity_entries, store_embedding
from .._data.embeddings import find_embedding, make_cell_name_getter, read_embedding
from .._data.entries import get_tool_result, make_result
from .._data.overwrite import Out, check_overwrite, check_result_overwrite, resolve_destination
from .._data.provenance import DEFAULT_EMBEDDING, derive_keys
from .._docs import expand_shared_parameters
from ..geometry._models import Model


def _check_conversion_overwrite(
    adata: AnnData, key: str, is_explicit: bool, input_key: str, points: np.ndarray
) -> None:
    record_key = derive_keys(key).conversion
    check_result_overwrite(adata, record_key, "to_poincare")
    record = get_tool_result(adata.uns, record_key, "to_poincare")
    is_unchanged = key in adata.obsm and np.array_equal(read_embedding(adata, key), points, equal_nan=True)
    is_own = is_unchanged or (key != input_key and record is not None and is_own_embedding(adata, key, record))
    is_replaceable = key in (input_key, DEFAULT_EMBEDDING)
    check_overwrite(adata, "obsm", key, is_own=is_own, is_replaceable=is_replaceable, is_explicit=is_explicit)


@expand_shared_parameters
def to_poincare(
    adata: AnnData,
    use: EmbeddingKey,
    *,
    model: Model,
    curvature: float = -1,
    time_axis: int = 0,
    max_radius: float | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> np.ndarray | None:
    r"""Convert a hyperbolic embedding to the unit Poincaré ball, which all other functions read.

    Coordinates are first multiplied by :math:`\sqrt{|\mathrm{curvature}|}`, so distances become those of curvature −1.
    Then a Klein point :math:`k` maps to :math:`k / (1 + \sqrt{1 - |k|^2})`, and a Lorentz point with spatial part
    :math:`s` to :math:`s / (1 + \sqrt{1 + |s|^2})`. A cell with a NaN or infinite coordinate becomes NaN, and the
    tools raise `ValueError` unless `mask` excludes it.

    Parameters
    ----------
    {adata}
    use
        Key of `obsm` to convert.
    model
        `"poincare"`, `"klein"`, `"lorentz"` (scPhere), or `"lorentz_spatial"`, which has no time column (umap-learn
        with ``output_metric="hyperboloid"``). scDHMap, gensim and Poincaré Maps write Poincaré points, which need no
        conversion.
    curvature
        Of either sign: `c` for geoopt's ``PoincareBall(c)``, and `1 / k` for its ``Lorentz(k)``.
    time_axis
        The column of a `"lorentz"` embedding that holds time: 0 or -1. Time is validated with a tolerance of 1%, and
        then recomputed.
    max_radius
        Clip each cell's hyperbolic distance from the origin to `max_radius`. This includes cells that were rounded onto
        or just outside the boundary of the ball.
    {key_added}
    {out: embedding}

    Returns
    -------
    Writes ``obsm["X_poincare"]``, and the parameters in ``uns["to_poincare_X_poincare"]``.

    Examples
    --------
    >>> from anndata import AnnData
    >>> adata = AnnData(obsm={"X_scphere": np.array([[1, 0, 0], [5 / 3, 4 / 3, 0]])})
    >>> hd.pp.to_poincare(adata, "X_scphere", model="lorentz")
    >>> adata.obsm["X_poincare"]
    array([[0. , 0. ],
           [0.5, 0. ]])
    """
    destination = resolve_destination(adata, ("obsm",), key_added=key_added, out=out)
    input_key = find_embedding(adata, use)
    points = geometry.to_poincare(
        read_embedding(adata, input_key),
        model=model,
        curvature=curvature,
        time_axis=time_axis,
        max_radius=max_radius,
        name=f"adata.obsm[{input_key!r}]",
        row_name=make_cell_name_getter(adata, np.arange(adata.n_obs)),
    )
    if destination.is_returned:
        return points
    key = destination.key or DEFAULT_EMBEDDING
    _check_conversion_overwrite(adata, key, destination.key is not None, input_key, points)
    params = {
        "input": input_key,
        "model": model,
        "curvature": curvature,
        "time_axis": time_axis,
        "max_radius": max_radius,
    }
    record = make_result("to_poincare", params, **make_identity_entries(hash_matrix(points)))
    store_embedding(adata, key, points, record)
    return None
