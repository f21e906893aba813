"""Computing a query's coordinates in the input representation of a reference."""

from functools import partial
from typing import NamedTuple

import numpy as np
from anndata import AnnData

from .._data.embeddings import read_embedding
from .._data.entries import get_params
from .._data.source import Representation, read_dense_rows, read_rows
from .._parallel import split_cells
from ..embedding import Features, sample_cells
from .expression import read_expression
from .latent import check_latent_axes
from .sampling import SAMPLE_SIZE, read_columns

PCA_KEYS = ("X_pca", "pca")

_SCORE_TOLERANCE = 0.01
"""The error allowed in the reference's own scores, relative to their standard deviation."""
_LATENT_HINT = (
    "If query and reference already have coordinates in one space, store them under a new key of obsm in both, and "
    "pass it as source=."
)


class Projection(NamedTuple):
    """The coordinates of the reference and of the query."""

    reference: Features
    query: Features
    scores: dict[str, np.ndarray]
    """The entries to add to the query's `obsm`."""


class _LinearModel(NamedTuple):
    """A PCA: its scores are ``source[:, genes] @ loadings - center``."""

    source: Representation
    genes: np.ndarray
    loadings: np.ndarray
    center: np.ndarray


def _find_linear_model(reference: AnnData, key: str) -> _LinearModel | None:
    """Find an entry of `varm` and a matrix that reproduce ``obsm[key]``, regardless of their keys.

    The centre is derived from the stored scores, since cells may have been dropped after the PCA.
    """
    cells = sample_cells(reference.n_obs, SAMPLE_SIZE)
    scores = read_dense_rows(read_embedding(reference, key), cells)
    recorded_layer = get_params(reference.uns.get("pca" if key in PCA_KEYS else key, {})).get("layer")
    for entry in reference.varm.values():
        if hasattr(entry, "columns") or len(entry.shape) != 2 or entry.shape[1] < scores.shape[1]:
            continue
        loadings = read_rows(entry, np.arange(reference.n_vars))[:, : scores.shape[1]]
        if not isinstance(loadings, np.ndarray) or loadings.dtype.kind != "f":
            continue
        loadings = np.nan_to_num(loadings.astype(float))
        genes = np.flatnonzero(loadings.any(axis=1))
        for layer in dict.fromkeys([recorded_layer, None, *reference.layers]):
            source = Representation("X", layer=layer)
            if (matrix := source.get_matrix(reference)) is None:
                continue
            offsets = read_columns(matrix, cells, genes) @ loadings[genes] - scores
            if np.linalg.norm(offsets.std(axis=0)) <= _SCORE_TOLERANCE * np.linalg.norm(scores.std(axis=0)):
                return _LinearModel(source, genes, loadings[genes], offsets.mean(axis=0))
    return None


def _compute_scores(query: AnnData, reference: AnnData, model: _LinearModel) -> np.ndarray:
    read_query = read_expression(query, reference, model.source, model.genes, np.square(model.loadings).sum(axis=1))
    chunks = split_cells(np.arange(query.n_obs), len(model.genes))
    return np.concatenate([read_query(cells) @ model.loadings - model.center for cells in chunks])


def _has_scores(query: AnnData, key: str, scores: np.ndarray) -> bool:
    """Return whether ``query.obsm[key]`` already equals `scores`, as after a joint PCA of both data sets."""
    if key not in query.obsm or query.obsm[key].shape != scores.shape:
        return False
    stored = read_dense_rows(read_embedding(query, key), np.arange(query.n_obs))
    return bool(np.abs(stored - scores).max() <= _SCORE_TOLERANCE * np.abs(scores).mean())


def _check_not_pca(reference: AnnData, key: str) -> None:
    """Raise if ``obsm[key]``, which no loadings reproduce, is a PCA: a PCA of the query would have other axes."""
    loadings_key = "PCs" if key == "X_pca" else key
    if loadings_key in reference.varm and (key in PCA_KEYS or "variance_ratio" in reference.uns.get(key, {})):
        raise ValueError(
            f"reference.varm[{loadings_key!r}] does not reproduce reference.obsm[{key!r}] from X or any layer: values "
            "or genes have changed since the PCA, or its scores were corrected. Restore the PCA's input matrix, or "
            f"run sc.pp.pca, sc.pp.neighbors and hd.tl.poincare on the reference again. {_LATENT_HINT}"
        )
    if key in PCA_KEYS:
        raise KeyError(f"reference.varm lacks the loadings of obsm[{key!r}]. Restore them. {_LATENT_HINT}")


def project_query(query: AnnData, reference: AnnData, source: Representation) -> Projection:
    """Compute the query's coordinates in `source`, a representation of the reference, without modifying either."""
    matrix = source.get_matrix(reference)
    if matrix is None:
        raise KeyError(f"The reference has no {source}. Restore it. {_LATENT_HINT}")
    read_reference = partial(read_dense_rows, matrix)
    if source.key == "X":
        weights = read_reference(sample_cells(reference.n_obs, SAMPLE_SIZE)).var(axis=0)
        read_query = read_expression(query, reference, source, np.arange(reference.n_vars), weights)
        return Projection(read_reference, read_query, {})

    model = _find_linear_model(reference, source.key)
    if model is None:
        _check_not_pca(reference, source.key)
    elif source.key in PCA_KEYS or source.key not in query.obsm or model.source.get_matrix(query) is not None:
        scores = _compute_scores(query, reference, model).astype(matrix.dtype)
        if not _has_scores(query, source.key, scores):
            return Projection(read_reference, partial(read_dense_rows, scores[:, : source.n_pcs]), {source.key: scores})

    latent = source.get_matrix(query)
    if latent is None or latent.shape[1] != matrix.shape[1]:
        raise (KeyError if latent is None else ValueError)(
            f"The reference was embedded from {source}, so the query needs that entry too, with {matrix.shape[1]} "
            "columns. Compute it with the reference's model, as scVI's and Symphony's query mapping do."
        )
    if model is None:
        check_latent_axes(query, reference, source)
    return Projection(read_reference, partial(read_dense_rows, latent), {})
