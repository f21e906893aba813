"""The graph of a union of 2-D point sets, from the graphs of the parts.

Only the *conflict sites*, whose conflict box contains a site of another part, are retriangulated. The union then has

- the *retained* edges: those of the parts' graphs with an endpoint that is not a conflict site, and
- the edges of the *merge region*: those of the retriangulation, except any within one part that its graph lacks.

The same merge joins two groups of a pairwise table, and the tiles of one large set.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import jit_inline, jit_internal, jit_kernel
from ..._parallel import CHUNK_SIZE, map_by_size, map_in_threads
from ...geometry import gap
from ...geometry.tree import compute_bounding_boxes, count_nodes
from ._conflict_boxes import (
    IndexedSites,
    compute_conflict_boxes,
    estimate_conflict_count,
    list_conflict_sites,
    read_box,
)
from ._mesh import EMPTY_MESH, Mesh, extend_mesh, triangulate_sites
from ._prune import prune_edges

_MAX_CONFLICT_FRACTION = 0.5
"""Above this fraction of conflict sites, all sites are selected. That saves the search but costs extra insertions."""


class Parts(NamedTuple):
    """Concatenated sets of sites, each in k-d order and with a separate graph. Part p begins at site ``start[p]``."""

    start: np.ndarray
    sites: np.ndarray
    gaps: np.ndarray
    conflict_boxes: np.ndarray
    n_edges: np.ndarray
    edge_range: np.ndarray
    """The neighbours v > u of site u are ``neighbors[edge_range[u, 0]:edge_range[u, 1]]``."""
    neighbors: np.ndarray
    tree_start: np.ndarray
    """The offset of each part's nodes in `site_tree` and `conflict_tree`."""
    site_tree: np.ndarray
    conflict_tree: np.ndarray
    mesh_range: np.ndarray
    """The start and stop row in `meshes` of each part's packed mesh. Large parts store none, and use `EMPTY_MESH`."""
    meshes: np.ndarray
    has_ties: np.ndarray
    """`Mesh.has_ties` of each part's stored mesh."""


class MergeRegion(NamedTuple):
    """The conflict sites of a union, and its edges among them. `alias` and `edges` index into `conflict_sites`."""

    conflict_sites: np.ndarray
    """The conflict sites, as indices into `Parts.sites`."""
    part: np.ndarray
    alias: np.ndarray
    """A site that occurs in two parts is a conflict site in both, and its edges are assigned to one alias."""
    edges: np.ndarray


class PlanarGraph(NamedTuple):
    """The graph of one set of sites, with the data that a later merge needs."""

    edges: np.ndarray
    """Pairs of site indices (u, v) with u < v."""
    conflict_boxes: np.ndarray | None
    """`None` unless the set was split into tiles."""
    mesh: Mesh | None
    """`None` if the set was split into tiles."""


@jit_kernel
def _store_part(parts: Parts, part: int, edges: np.ndarray, conflict_boxes: np.ndarray) -> None:
    """Store the `edges` and `conflict_boxes` of `part` in `parts`, and build its two trees."""
    start = parts.start[part]
    stop = parts.start[part + 1]
    edge_range = parts.edge_range[start:stop]
    sites = parts.sites[start:stop]
    # Counting sort by the lower endpoint: count each site's edges, take prefix sums, and fill each range backwards.
    for i in range(len(edges)):
        edge_range[edges[i, 0], 0] += 1
    edge_stop = 3 * start  # a planar graph has fewer than three edges per site
    for u in range(stop - start):
        edge_stop += edge_range[u, 0]
        edge_range[u, 0] = edge_range[u, 1] = edge_stop
    for i in range(len(edges)):
        edge_range[edges[i, 0], 0] -= 1
        parts.neighbors[edge_range[edges[i, 0], 0]] = start + edges[i, 1]
    parts.n_edges[part] = len(edges)

    for u in range(stop - start):
        for k in range(4):
            parts.conflict_boxes[start + u, k] = conflict_boxes[u, k]
    nodes = slice(parts.tree_start[part], parts.tree_start[part + 1])
    compute_bounding_boxes(sites, parts.site_tree[nodes])
    compute_bounding_boxes(conflict_boxes, parts.conflict_tree[nodes])


@jit_inline
def _has_edge(edge_range: np.ndarray, neighbors: np.ndarray, u: int, v: int) -> bool:
    is_adjacent = False
    for k in range(edge_range[u, 0], edge_range[u, 1]):
        is_adjacent |= neighbors[k] == v  # branchless hot loop over a few edges: no early exit
    return is_adjacent


@jit_internal
def _build_merge_region(
    parts: Parts,
    conflict_sites: np.ndarray,
    part: np.ndarray,
    base_mesh: np.ndarray,
    has_ties: bool,
    has_all_sites: bool,
) -> MergeRegion:
    """Retriangulate `conflict_sites`, which must be in ascending order within each part.

    `base_mesh` is the packed mesh of a prefix of them. `has_all_sites` means that they are the entire union.
    """
    sites = np.empty((len(conflict_sites), 2))
    gaps = np.empty(len(conflict_sites))
    for i in range(len(conflict_sites)):
        sites[i, 0] = parts.sites[conflict_sites[i], 0]
        sites[i, 1] = parts.sites[conflict_sites[i], 1]
        gaps[i] = parts.gaps[conflict_sites[i]]
    mesh = extend_mesh(sites, base_mesh, has_ties)
    edges = prune_edges(mesh, gaps)
    if has_all_sites:
        return MergeRegion(conflict_sites, part, mesh.alias, edges)

    # An edge within a part that is absent from that part's graph is blocked by a site outside the merge region.
    n_edges = np.uint32(0)
    for i in range(len(edges)):
        u = edges[i, 0]
        v = edges[i, 1]
        edges[n_edges, 0] = u
        edges[n_edges, 1] = v
        is_valid = part[u] != part[v] or _has_edge(
            parts.edge_range, parts.neighbors, conflict_sites[u], conflict_sites[v]
        )
        n_edges = np.uint32(n_edges + is_valid)  # branchless hot loop: write every edge, advance only if it is valid
    return MergeRegion(conflict_sites, part, mesh.alias, edges[:n_edges])


@jit_kernel
def _merge_tiles(tiles: Parts, conflict_sites: np.ndarray, tile: np.ndarray, empty_mesh: np.ndarray) -> MergeRegion:
    return _build_merge_region(tiles, conflict_sites, tile, empty_mesh, False, False)


@jit_inline
def count_sites(parts: Parts, a: int, b: int) -> int:
    """Count the sites of parts `a` and `b`. A site that occurs in both counts twice."""
    return parts.start[a + 1] - parts.start[a] + parts.start[b + 1] - parts.start[b]


@jit_inline
def _get_indexed_sites(parts: Parts, part: int) -> IndexedSites:
    start = parts.start[part]
    stop = parts.start[part + 1]
    node_start = parts.tree_start[part]
    node_stop = parts.tree_start[part + 1]
    return IndexedSites(
        start,
        parts.sites[start:stop],
        parts.site_tree[node_start:node_stop],
        parts.conflict_boxes[start:stop],
        parts.conflict_tree[node_start:node_stop],
    )


@jit_inline
def _list_pair_conflicts(parts: Parts, a: int, b: int, conflict_sites: np.ndarray, group_indicator: np.ndarray) -> int:
    """Write the `conflict_sites` of parts `a` and `b`, with a `group_indicator` of 0 and 1, and return their count.

    If most sites are estimated to conflict, listing all sites is faster than the search.
    """
    pair = _get_indexed_sites(parts, a), _get_indexed_sites(parts, b)
    estimated_count = estimate_conflict_count(pair[0], pair[1]) + estimate_conflict_count(pair[1], pair[0])
    should_list_all = estimated_count > _MAX_CONFLICT_FRACTION * len(conflict_sites)
    n_conflicts = 0
    for k in range(2):
        part = pair[k]
        out = conflict_sites[n_conflicts:]
        if should_list_all:
            n_in_part = len(part.points)
            for i in range(n_in_part):
                out[i] = i
        else:
            n_in_part = list_conflict_sites(part, pair[1 - k], out)
        for i in range(n_in_part):
            out[i] += part.start
            group_indicator[n_conflicts + i] = k
        n_conflicts += n_in_part
    return n_conflicts


@jit_internal
def retriangulate_conflicts(parts: Parts, a: int, b: int) -> MergeRegion:
    """Build the merge region of parts `a` and `b`. It is fastest if `a` is the larger."""
    n_sites = count_sites(parts, a, b)
    conflict_sites = np.empty(n_sites, np.uint32)
    group_indicator = np.empty(n_sites, np.uint32)
    n_conflicts = _list_pair_conflicts(parts, a, b, conflict_sites, group_indicator)
    has_all_sites = n_conflicts == n_sites
    # If all sites are conflict sites, extend the mesh of part `a`. Otherwise start from the empty mesh.
    start, stop = (parts.mesh_range[a, 0], parts.mesh_range[a, 1]) if has_all_sites else (0, len(EMPTY_MESH))
    base_mesh = parts.meshes[start:stop]
    return _build_merge_region(
        parts, conflict_sites[:n_conflicts], group_indicator[:n_conflicts], base_mesh, parts.has_ties[a], has_all_sites
    )


@jit_internal
def count_retained_edges(parts: Parts, a: int, b: int, conflict_sites: np.ndarray, flags: np.ndarray) -> int:
    """Count the edges of the union of parts `a` and `b` that are outside the merge region of `conflict_sites`.

    `flags` is a scratch array with one entry per site, all `False` on entry and on return.
    """
    if len(conflict_sites) == count_sites(parts, a, b):
        return 0
    n_edges = parts.n_edges[a] + parts.n_edges[b]
    for u in conflict_sites:
        flags[u] = True
    for u in conflict_sites:
        for k in range(parts.edge_range[u, 0], parts.edge_range[u, 1]):
            n_edges -= flags[parts.neighbors[k]]  # branchless hot loop: subtract the flag
    for u in conflict_sites:
        flags[u] = False
    return n_edges


@jit_internal
def list_replaced_edges(parts: Parts, conflict_sites: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """List the edges of the parts' graphs that a merge region replaces, as indices into `conflict_sites`.

    `positions` is a scratch array with one entry per site, all 0 on entry and on return.
    """
    edges = np.empty((3 * len(conflict_sites) + 1, 2), np.uint32)
    n_edges = np.uint32(0)
    for i in range(len(conflict_sites)):
        positions[conflict_sites[i]] = i + 1  # 1-based, so that 0 means not a conflict site
    for i in range(len(conflict_sites)):
        for k in range(parts.edge_range[conflict_sites[i], 0], parts.edge_range[conflict_sites[i], 1]):
            neighbor_position = positions[parts.neighbors[k]]
            # Branchless hot loop: write every edge, advance only if both endpoints are conflict sites.
            edges[n_edges, 0] = i
            edges[n_edges, 1] = neighbor_position - 1
            n_edges = np.uint32(n_edges + (neighbor_position > 0))
    for u in conflict_sites:
        positions[u] = 0
    return edges[:n_edges]


def list_part_edges(parts: Parts) -> np.ndarray:
    """Concatenate the edges of the graphs of all `parts`, before any merge."""
    no_conflicts = np.zeros(len(parts.sites), bool)
    return np.concatenate([_list_retained_edges(parts, part, no_conflicts) for part in range(len(parts.n_edges))])


@jit_kernel
def _list_retained_edges(parts: Parts, part: int, is_conflict: np.ndarray) -> np.ndarray:
    """List the edges of the graph of `part` with an endpoint that is not a conflict site."""
    edges = np.empty((parts.n_edges[part], 2), np.uint32)
    n_edges = np.uint32(0)
    for u in range(parts.start[part], parts.start[part + 1]):
        for k in range(parts.edge_range[u, 0], parts.edge_range[u, 1]):
            v = parts.neighbors[k]
            edges[n_edges, 0] = u
            edges[n_edges, 1] = v
            is_retained = not (is_conflict[u] & is_conflict[v])
            n_edges = np.uint32(n_edges + is_retained)  # branchless hot loop: write every edge, advance if retained
    return edges[:n_edges]


@jit_kernel
def _mark_tile_conflicts(tiles: Parts, tile: int, is_conflict: np.ndarray) -> None:
    """Set `is_conflict` for the sites of `tile` whose conflict box is not strictly inside the tile's bounding box.

    Tiles are nodes of a k-d tree, so no other tile has a site strictly inside that bounding box.
    """
    root = tiles.tree_start[tile] + 1
    left, bottom, right, top = read_box(tiles.site_tree, root)
    for u in range(tiles.start[tile], tiles.start[tile + 1]):
        box_left, box_bottom, box_right, box_top = read_box(tiles.conflict_boxes, u)
        is_conflict[u] = box_left <= left or box_bottom <= bottom or box_right >= right or box_top >= top


def build_planar_graph(sites: np.ndarray, n_jobs: int | None) -> PlanarGraph:
    """Build the graph of `sites`, which are distinct 2-D points in k-d order."""
    if len(sites) > CHUNK_SIZE:
        return _build_tiled_graph(sites, n_jobs)
    mesh = triangulate_sites(sites)
    return PlanarGraph(prune_edges(mesh, gap(sites)), None, mesh)


def _build_tiled_graph(sites: np.ndarray, n_jobs: int | None) -> PlanarGraph:
    """Triangulate tiles of `CHUNK_SIZE` sites in parallel, and join them in a single merge region."""
    offsets = np.append(np.arange(0, len(sites), CHUNK_SIZE), len(sites))
    tiles = triangulate_parts(sites, offsets, n_jobs)
    is_conflict = np.empty(len(sites), bool)

    def find_retained_edges(tile: int) -> np.ndarray:
        _mark_tile_conflicts(tiles, tile, is_conflict)
        return _list_retained_edges(tiles, tile, is_conflict)

    retained_edges = map_in_threads(find_retained_edges, range(len(tiles.n_edges)), n_jobs=n_jobs)
    conflict_sites = np.flatnonzero(is_conflict).astype(np.uint32)
    region = _merge_tiles(tiles, conflict_sites, conflict_sites // CHUNK_SIZE, EMPTY_MESH)
    edges = np.concatenate([*retained_edges, conflict_sites[region.edges]])
    return PlanarGraph(edges, tiles.conflict_boxes, None)


def _allocate_parts(sites: np.ndarray, offsets: np.ndarray) -> Parts:
    """Allocate the arrays for the graph of each part ``sites[offsets[p]:offsets[p + 1]]``."""
    sizes = np.diff(offsets)
    n = len(sites)
    tree_start = np.cumsum([0, *map(count_nodes, sizes)])
    stores_mesh = sizes < CHUNK_SIZE
    row_counts = np.where(stores_mesh, 8 * sizes + 8, 0)
    row_stops = len(EMPTY_MESH) + np.cumsum(row_counts)
    parts = Parts(
        offsets,
        sites,
        gap(sites),
        conflict_boxes=np.empty((n, 4)),
        n_edges=np.empty(len(sizes), np.int64),
        edge_range=np.zeros((n, 2), np.uint32),
        neighbors=np.empty(3 * n, np.uint32),
        tree_start=tree_start,
        site_tree=np.empty((tree_start[-1], 4)),
        conflict_tree=np.empty((tree_start[-1], 4)),
        mesh_range=np.where(stores_mesh[:, None], np.c_[row_stops - row_counts, row_stops], [0, len(EMPTY_MESH)]),
        meshes=np.empty((row_stops[-1], 2), np.uint32),
        has_ties=np.zeros(len(sizes), bool),
    )
    parts.meshes[: len(EMPTY_MESH)] = EMPTY_MESH
    return parts


def triangulate_parts(sites: np.ndarray, offsets: np.ndarray, n_jobs: int | None) -> Parts:
    """Triangulate each part ``sites[offsets[p]:offsets[p + 1]]`` separately."""
    parts = _allocate_parts(sites, offsets)
    sizes = np.diff(offsets)

    def triangulate_part(part: int, n_jobs: int | None) -> None:
        edges, conflict_boxes, mesh = build_planar_graph(sites[offsets[part] : offsets[part + 1]], n_jobs)
        _store_part(parts, part, edges, conflict_boxes if mesh is None else compute_conflict_boxes(mesh))
        start, stop = parts.mesh_range[part]
        stores_mesh = start >= len(EMPTY_MESH)
        if mesh is not None and stores_mesh:
            np.stack([mesh.origin, mesh.twin], axis=1, out=parts.meshes[start:stop])
            parts.has_ties[part] = mesh.has_ties

    map_by_size(triangulate_part, sizes, n_jobs=n_jobs, title="Triangulating")
    return parts
