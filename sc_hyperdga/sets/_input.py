"""Validation of input sets and weights, and their conversion to a `Family`."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sized
from numbers import Real
from typing import Any

import numpy as np

from .._arguments import check_integer
from ._family import Family, build_incidence_matrix
from ._tables import Sets, clean_element, list_named_sets

MAX_SETS = 3_000
"""Time and memory grow with the square of the number of sets."""

Weights = Mapping[Hashable, float]


def check_set_count(n_sets: int, n_augment: int | None) -> None:
    """Raise `ValueError` if `n_sets` is below 2, `n_augment` is invalid, or their total exceeds `MAX_SETS`."""
    if n_sets < 2:
        raise ValueError(f"IGSE requires at least two sets, but got {n_sets}.")
    if n_augment is not None:
        check_integer("n_augment", n_augment, 0)
    if n_sets + min(n_augment or 0, 2 * n_sets * (n_sets - 1)) > MAX_SETS:
        raise ValueError(
            f"{n_sets:,} sets and n_augment={n_augment} exceed the limit of {MAX_SETS:,} sets, including derived "
            "sets. Pass fewer sets, or lower n_augment."
        )


def _index_elements(name: object, collection: Any, index_by_element: dict[Hashable, int]) -> np.ndarray:
    """Validate `collection` and return the indices of its elements. New elements are added to `index_by_element`."""
    if isinstance(collection, str | bytes) or not isinstance(collection, Iterable):
        raise TypeError(
            f"Set {name!r} is a single {type(collection).__name__}, not a collection. Put its elements in a list."
        )
    try:
        elements = set(collection)
    except TypeError as error:
        raise TypeError(f"Set {name!r} must be a collection of hashable elements ({error}).") from None
    for element in elements.difference(index_by_element):
        elements.remove(element)
        if (cleaned := clean_element(element)) is not None:
            index_by_element.setdefault(cleaned, len(index_by_element))
            elements.add(cleaned)
    if not elements:
        raise ValueError(f"Set {name!r} is empty. Remove it.")
    if all(isinstance(element, bool | np.bool_) for element in elements):
        raise TypeError(f"Set {name!r} is a mask of True and False. Pass the elements that it selects.")
    return np.fromiter(map(index_by_element.__getitem__, elements), int)


def _read_masses(elements: Iterable[Hashable], weights: Weights) -> np.ndarray:
    if not hasattr(weights, "items"):
        raise TypeError(f"weights must be a mapping from elements to masses, not a {type(weights).__name__}.")
    mass_by_element = {clean_element(element): mass for element, mass in weights.items()}
    masses: list[Any] = []
    for element in elements:
        if element not in mass_by_element:
            raise KeyError(f"weights has no mass for {element!r}. Pass a mass for every element of the sets.")
        mass = mass_by_element[element]
        if not isinstance(mass, Real) or not 0 < float(mass) < np.inf:
            raise ValueError(
                f"weights must be finite and above 0, but {element!r} has {mass!r}. Remove it from the sets."
            )
        masses.append(mass)
    return np.array(masses, float)


def read_family(sets: Sets, n_augment: int | None, weights: Weights | None = None) -> tuple[list[Any], Family]:
    """Validate `sets` and `weights`, and return the names of the sets and their `Family`."""
    items = list_named_sets(sets, "The family of sets")
    check_set_count(len(items), n_augment)
    index_by_element: dict[Hashable, int] = {}
    rows = [_index_elements(name, collection, index_by_element) for name, collection in items]
    if index_by_element.keys() <= {0, 1} and all(isinstance(values, Sized) and len(values) > 2 for _, values in items):
        raise TypeError(
            "Every set is a mask of 0 and 1. Pass the elements that each mask selects, or a DataFrame with one row "
            "per element and one column per set."
        )
    masses = np.ones(len(index_by_element)) if weights is None else _read_masses(index_by_element, weights)
    volumes = np.array([math.fsum(masses[row].tolist()) for row in rows])  # exact, so equal sets have equal volumes
    return [name for name, _ in items], Family.from_members(
        build_incidence_matrix(rows, len(index_by_element)), masses, volumes
    )
