import numpy as np
import pandas as pd

from .._arguments import format_suggestions
from .._data.accessors import ColumnKey, ResultKey
from .._data.entries import Result
from .._data.labels import Label, format_label
from .._data.results import ResultContainer, find_quantity


def get_stratum_index(result: Result, stratum: Label | None) -> int | tuple[()]:
    """Return the index of the matrix of `stratum` in the arrays of `result`, or `()` if `result` has no strata."""
    if "strata" not in result:
        if stratum is not None:
            raise ValueError("This result has no strata. Omit stratum=, or run the tool with within=.")
        return ()
    if stratum is None or format_label(stratum) not in result["strata"]:
        within = result["params"]["within"]
        raise KeyError(
            f"stratum= must be a category of {within!r}, not {stratum!r}. "
            f"{format_suggestions(stratum, result['strata'])}"
        )
    return result["strata"].index(format_label(stratum))


def matrix(
    adata: ResultContainer,
    value: str,
    *,
    groupby: ColumnKey | None = None,
    key: ResultKey | None = None,
    stratum: Label | None = None,
) -> pd.DataFrame:
    """Get one quantity, with a row for each group and a column for each reference.

    Parameters
    ----------
    adata
        An AnnData, or a result from ``out=True``.
    value
        The quantity, such as `"adjusted"`.
    groupby
        The column of `obs` whose result to read, if multiple columns have one.
    key
        Key of `uns`, for a result written with ``out="uns.key"``.
    stratum
        The stratum to read, for a result computed with `within`.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.hyperdga(adata, "cell_type", groups=["A1", "A2"], reference="B1")
    >>> hd.get.matrix(adata, "adjusted").round(1)
         B1
    A1  1.0
    A2  1.0
    """
    result = find_quantity(adata, value, groupby, key)
    values = result[value][get_stratum_index(result, stratum)]
    return pd.DataFrame(np.array(values), index=result["groups"], columns=result["references"])
