"""Edge counts between labels. Coincident cells divide the edges of their site equally."""

from typing import NamedTuple

import numpy as np

from .._compile import jit_inline, jit_kernel
from .coincident import weight_pairs_across_sites, weight_pairs_in_site


class _LabelLists(NamedTuple):
    """A linked list of the labels at each site. Node u is the head for site u; other nodes follow all the heads."""

    label: np.ndarray
    cell_count: np.ndarray
    next_node: np.ndarray
    """The next node of the same site, or 0 at the end of the list."""
    site_size: np.ndarray


@jit_inline
def _fill_label_lists(lists: _LabelLists, site: np.ndarray, label: np.ndarray, cell_counts: np.ndarray) -> None:
    free_node = len(lists.site_size)
    for i in range(len(site)):
        u = site[i]
        is_occupied = lists.site_size[u] > 0
        if not is_occupied or lists.label[u] != label[i]:
            if is_occupied:  # move the previous head to a free node
                lists.label[free_node] = lists.label[u]
                lists.cell_count[free_node] = lists.cell_count[u]
                lists.next_node[free_node] = lists.next_node[u]
                lists.next_node[u] = free_node
                free_node += 1
            else:
                lists.next_node[u] = 0
            lists.label[u] = label[i]
            lists.cell_count[u] = 0
        lists.cell_count[u] += cell_counts[i]
        lists.site_size[u] += cell_counts[i]


@jit_inline
def _add_contacts_in_sites(lists: _LabelLists, contacts: np.ndarray) -> None:
    for u in range(len(lists.site_size)):
        site_size = lists.site_size[u]
        node = np.uint32(u)
        while site_size and lists.next_node[node]:
            other_node = lists.next_node[node]
            while other_node:
                n_pairs = lists.cell_count[node] * lists.cell_count[other_node]
                contacts[lists.label[node], lists.label[other_node]] += weight_pairs_in_site(n_pairs, site_size)
                other_node = lists.next_node[other_node]
            node = lists.next_node[node]


@jit_inline
def _add_contacts_across_sites(lists: _LabelLists, edges: np.ndarray, contacts: np.ndarray) -> None:
    for i in range(len(edges)):
        u = edges[i, 0]
        v = edges[i, 1]
        u_node = u
        v_node = v
        while True:
            n_pairs = lists.cell_count[u_node] * lists.cell_count[v_node]
            weight = weight_pairs_across_sites(n_pairs, lists.site_size[u], lists.site_size[v])
            contacts[lists.label[u_node], lists.label[v_node]] += weight
            v_node = lists.next_node[v_node]
            if not v_node:
                v_node = v
                u_node = lists.next_node[u_node]
                if not u_node:
                    break


@jit_kernel
def count_contacts(
    edges: np.ndarray, n_sites: int, site: np.ndarray, label: np.ndarray, cell_counts: np.ndarray, n_labels: int
) -> np.ndarray:
    """Count the edges between each pair of labels, given ``cell_counts[i]`` cells of ``label[i]`` at ``site[i]``.

    `label` must be in ascending order. The result is a symmetric matrix with a diagonal of 0.
    """
    capacity = n_sites + len(site)
    lists = _LabelLists(
        np.empty(capacity, np.uint32), np.empty(capacity), np.empty(capacity, np.uint32), np.zeros(n_sites)
    )
    _fill_label_lists(lists, site, label, cell_counts)
    contacts = np.zeros((n_labels, n_labels))
    _add_contacts_in_sites(lists, contacts)
    _add_contacts_across_sites(lists, edges, contacts)
    for g in range(n_labels):
        contacts[g, g] = 0
        for h in range(g):
            contacts[g, h] += contacts[h, g]
            contacts[h, g] = contacts[g, h]
    return contacts
