from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._arguments import Seed, check_integer, get_storable_seed
from .._data.accessors import ColumnKey, EmbeddingKey
from .._data.embeddings import find_embedding, read_points
from .._data.entries import Result, make_result
from .._data.labels import LabelNames, Mask, format_label, resolve_column, resolve_mask_column, to_list
from .._data.overwrite import Out, resolve_destination, resolve_output_key
from .._data.provenance import resolve_embedding_id
from .._data.results import compute_label_digest, format_column_name, store_result
from .._data.selection import Group, select_groups
from .._docs import expand_shared_parameters
from .._parallel import resolve_n_jobs
from ..delaunay import build_delaunay_graph
from ..geometry.sites import compute_run_digests
from ..sets._embed import Divergence, EmbeddingOptions, Scale, check_options, embed_family
from ..sets._family import Family, build_incidence_matrix
from ..sets._input import Weights, check_set_count, read_family
from ..sets._tables import Sets


def _expand_members(members: sparse.csr_array, adjacency: sparse.csr_array, hops: int) -> sparse.csr_array:
    """Add to each row of `members` the sites within `hops` edges of `adjacency`."""
    for _ in range(hops):
        expanded = members + members @ adjacency
        if expanded.nnz == members.nnz and (expanded != members).nnz == 0:
            return expanded
        members = expanded
    return members


def _format_unique_names(names: list[Any]) -> list[str]:
    labels = pd.Index([format_label(name) for name in names])
    if labels.has_duplicates:
        raise ValueError(
            f"Two sets are named {labels[labels.duplicated()][0]!r}. Sets, columns and groups must have unique names."
        )
    return labels.tolist()


def _build_cell_family(
    adata: AnnData, groups: list[Group], use: EmbeddingKey, hops: int, n_jobs: int | None
) -> tuple[Family, dict[str, Any]]:
    """Build a set from each of `groups`, expanded by `hops`, and the result entries that identify its cells."""
    members = build_incidence_matrix([group.cells for group in groups], adata.n_obs).astype(bool)
    volumes = np.diff(members.indptr).astype(float)
    weights = np.ones(adata.n_obs)
    entries: dict[str, Any] = {"columns": [g.column for g in groups], "labels": [g.label for g in groups]}
    core_overlaps = None
    if hops:
        is_used = np.bincount(members.indices, minlength=adata.n_obs) > 0
        points = read_points(adata, use, np.flatnonzero(is_used))
        point_indices = (is_used.cumsum() - 1)[members.indices]  # each member's index in `points`
        entries["digests"] = entries["reference_digests"] = compute_run_digests(points[point_indices], members.indptr)
        graph = build_delaunay_graph(points, n_jobs)
        cores = sparse.csr_array((members.data, graph.site_of_cell[point_indices], members.indptr))
        cells_at_site = sparse.csr_array((np.ones(cores.nnz), cores.indices.copy(), cores.indptr.copy()))
        members = _expand_members(cores, graph.adjacency, hops)
        core_overlaps = (members.astype(float) @ cells_at_site.T).toarray()
        weights = np.bincount(graph.site_of_cell).astype(float)
    return replace(Family.from_members(members.astype(float), weights, volumes), core_overlaps=core_overlaps), entries


@expand_shared_parameters
def igse(
    adata: AnnData,
    groupby: ColumnKey | Iterable[ColumnKey] | None = None,
    *,
    sets: Sets | None = None,
    hops: int | None = None,
    divergence: Divergence = "js",
    n_components: int = 2,
    scale: Scale = "volume",
    n_augment: int | None = None,
    keep_overlaps: bool = True,
    weights: Weights | None = None,
    use: EmbeddingKey = "X_poincare",
    groups: LabelNames | None = None,
    mask: Mask = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> Result | None:
    """Represent groups of cells, or any sets, as Gaussians that show their sizes and overlaps.

    :func:`sc_hyperdga.sets.embed` gives the formula, and :func:`sc_hyperdga.pl.igse` draws the result.

    Parameters
    ----------
    {adata}
    groupby
        One or more columns of `obs`. With multiple columns, groups are named `"column: label"`.
    sets
        Instead of `groupby`: a mapping of names to sets of hashable elements, such as marker genes, or a
        :ref:`table <set-tables>`.
    hops
        Expand each group by the cells within `hops` edges in the hyperbolic Delaunay graph. Its volume remains its
        original cell count. By default 1 for one column, whose groups are disjoint, and 0 for multiple columns.
    {divergence}
    n_components
        The dimension of the Gaussians.
    {scale}
    {n_augment}
    {keep_overlaps}
    weights
        The mass of every element of `sets`. Sizes and overlaps are then sums of masses.
    {use}
    groups
        The groups to use, in order. By default, all non-empty groups.
    {mask}
    {rng}
    {n_jobs}
    {key_added}
    {out}

    Returns
    -------
    Writes ``uns[f"igse_{groupby}"]``, with multiple columns joined by `_`, or ``uns["igse"]`` for `sets`. It holds the
    matrices `igse` and `set_divergence` (row : column), `n_shared`, `true_overlap` and `drawn_overlap`, and `means`,
    `stds`, `volumes`, `isolated`, `stress` and `overlap_error`, as in :class:`~sc_hyperdga.sets.SetEmbedding`. With
    `hops`, the overlap of two groups is the cells of the smaller group that lie in the expanded larger group.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.igse(adata, "cell_type")
    >>> adata.uns["igse_cell_type"]["means"].shape
    (7, 2)
    """
    columns = [] if groupby is None else [resolve_column(adata, column, "groupby") for column in to_list(groupby)]
    if bool(columns) == (sets is not None):
        raise ValueError("Pass either groupby, to embed groups of cells, or sets=, but not both.")
    destination = resolve_destination(adata, ("uns",), key_added=key_added, out=out)
    key = resolve_output_key(adata, "igse", format_column_name(columns), destination)
    options = EmbeddingOptions(divergence, n_components, scale, n_augment, keep_overlaps)
    check_options(options)
    resolve_n_jobs(n_jobs)
    params: dict[str, Any] = {
        "groupby": format_column_name(columns),
        "n_components": n_components,
        "rng": get_storable_seed(rng),
    }
    if sets is None:
        if weights is not None:
            raise ValueError(
                "weights= assigns masses to the elements of sets=, and does not apply to groupby. Omit weights=."
            )
        if hops is None:
            hops = 1 if len(columns) == 1 else 0
        check_integer("hops", hops, 0)
        selected_groups = select_groups(adata, columns, groups=groups, mask=mask)
        check_set_count(len(selected_groups), n_augment)
        if hops:
            use = find_embedding(adata, use)
            params |= {
                "use": use,
                "map": resolve_embedding_id(adata, use, [np.concatenate([group.cells for group in selected_groups])]),
            }
        names = [group.name for group in selected_groups]
        family, entries = _build_cell_family(adata, selected_groups, use, hops, n_jobs)
        params |= {"hops": hops, "groups": None if groups is None else names}
        params["mask"] = resolve_mask_column(adata, mask)
        if len(columns) == 1:
            params["label_digest"] = compute_label_digest(adata, params, names, None)
    elif hops or groups is not None or mask is not None:
        raise ValueError("hops=, groups= and mask= select cells, and do not apply to sets=. Omit them.")
    else:
        names, family = read_family(sets, n_augment, weights)
        entries = {}
    names = _format_unique_names(names)

    arrays = embed_family(names, family, options, rng, n_jobs)._asdict()
    params |= {name: arrays.pop(name) for name in ("n_augment", "divergence", "scale", "keep_overlaps")}
    sizes = family.volumes.astype(int) if weights is None else family.volumes
    n_a = np.repeat(sizes[:, None], len(names), axis=1)
    entries |= {"groups": arrays.pop("names"), "references": names, "n_a": n_a, "n_b": n_a.T.copy()}
    return store_result(adata, key, make_result("igse", params, **entries, **arrays))
