"""Validation of scalar arguments. Errors name the parameter, the value received and the values accepted."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from numbers import Integral, Real

import numpy as np

Seed = int | np.random.Generator | None

_MAX_SEARCHED_OPTIONS = 50_000
_MAX_LISTED_OPTIONS = 12


def check_rng(rng: Seed) -> np.random.Generator:
    """Convert `rng` to a generator, or raise `ValueError`."""
    try:
        return np.random.default_rng(rng)
    except TypeError, ValueError:
        raise ValueError(f"rng must be an integer of at least 0, a Generator or None, not {rng!r}.") from None


def get_storable_seed(rng: Seed) -> int | None:
    """Validate `rng`, and return it if it is an integer that a file can store."""
    check_rng(rng)
    return int(rng) if isinstance(rng, Integral) and int(rng) < 2**63 else None


def draw_seed(rng: Seed) -> int:
    """Draw the seed that each pair starts from, so that its result depends on no other pair."""
    return int(check_rng(rng).integers(2**63))


def format_suggestions(name: object, options: Iterable[object]) -> str:
    """Format the closest match of `name` among `options`, and the first few `options`."""
    names = [str(option) for option in islice(options, _MAX_SEARCHED_OPTIONS)]
    by_lowercase = {option.lower(): option for option in names}
    matches = get_close_matches(str(name).lower(), by_lowercase, n=1)
    listing = ", ".join(map(repr, names[:_MAX_LISTED_OPTIONS])) + (", …" if len(names) > _MAX_LISTED_OPTIONS else "")
    return (f"Did you mean {by_lowercase[matches[0]]!r}? " if matches else "") + f"Available: {listing or 'none'}."


def check_choice(name: str, value: object, options: Iterable[str]) -> None:
    """Raise `ValueError` unless `value`, of the parameter `name`, is one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name}={value!r} is not known. {format_suggestions(value, options)}")


def check_integer(name: str, value: object, minimum: int, maximum: float = np.inf) -> None:
    """Raise `ValueError` unless `value`, of the parameter `name`, is an integer from `minimum` to `maximum`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not minimum <= int(value) <= maximum:
        bounds = f"of at least {minimum}" if maximum == np.inf else f"from {minimum} to {maximum:,}"
        raise ValueError(f"{name} must be an integer {bounds}, not {value!r}.")


def check_fraction(name: str, value: object) -> None:
    """Raise `ValueError` unless `value`, of the parameter `name`, is in the interval [0, 1)."""
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < 1:
        raise ValueError(f"{name} must be a number of at least 0 and below 1, not {value!r}.")
