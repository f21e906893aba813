import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from ._download import download_file

_DEMUXLET_FILES = {"ctrl": "ye1.ctrl.8.10.sm.best", "stim": "ye2.stim.8.10.sm.best"}
_BARCODE_LENGTH = 14


def _read_rda(name: str) -> Any:
    import rdata

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor")  # Bioconductor's classes are read as plain slots
        return rdata.read_rda(download_file(f"{name}.rda"))[name]


def _read_demuxlet_calls() -> pd.DataFrame:
    """Read demuxlet's call for each droplet, indexed by condition and barcode."""
    return pd.concat(
        {
            condition: pd.read_table(download_file(name), index_col="BARCODE")
            for condition, name in _DEMUXLET_FILES.items()
        }
    )


def kang() -> AnnData:
    """Download 2,800 blood cells of 8 donors, with and without interferon-β (Kang et al. 2018).

    The files (7 MB) are cached in `scanpy.settings.datasetdir`. The cells and their types are the subset that IRIS3
    publishes, and the donors are the study's own calls. Each condition was sequenced as one pool of all donors.

    Returns
    -------
    Counts of 14,053 genes in ``X``, and no embedding. ``obs`` has ``condition`` (``"ctrl"`` or ``"stim"``),
    ``cell_type``, ``donor``, ``sample`` (a donor in a condition) and ``demuxlet`` (``"DBL"`` for 8 likely doublets).

    Examples
    --------
    >>> hd.datasets.kang().obs["condition"].value_counts(sort=False).to_dict()
    {'ctrl': 1310, 'stim': 1490}
    """
    study = _read_rda("ifnb_2800")
    counts = study["expr"].to_pandas().T
    cell_names = counts.index.astype(str).rename(None)
    condition = study["meta"]["sample"].str.lower().to_numpy(str)
    barcodes = cell_names.str[:_BARCODE_LENGTH] + "-1"
    calls = _read_demuxlet_calls().loc[list(zip(condition, barcodes, strict=True))]
    obs = pd.DataFrame(index=cell_names)
    obs["condition"] = condition
    obs["cell_type"] = study["meta"]["cell_type"].to_numpy(str)
    obs["donor"] = [f"d{donor}" for donor in calls["SNG.1ST"]]
    obs["demuxlet"] = [call.partition("-")[0] for call in calls["BEST"]]
    obs["sample"] = obs["donor"] + "_" + obs["condition"]
    return AnnData(
        csr_matrix(counts.to_numpy(np.float32)),
        obs=obs.astype("category"),
        var=pd.DataFrame(index=counts.columns.astype(str).rename(None)),
    )


def covid() -> AnnData:
    """Download 500 blood cells from each of 16 COVID-19 patients and 4 healthy donors (Stephenson et al. 2021).

    The file (2 MB) is cached in `scanpy.settings.datasetdir`. It is the subset that GloScope publishes.

    Returns
    -------
    50 principal components in ``X``, and no genes or embedding. ``obs`` has ``sample_id``, ``phenotype`` (``"Covid"``
    or ``"Healthy"``) and ``cluster_id``, the study's 18 cell types.

    Examples
    --------
    >>> hd.datasets.covid().obs.groupby("phenotype", observed=True)["sample_id"].nunique().to_dict()
    {'Covid': 16, 'Healthy': 4}
    """
    study = _read_rda("example_SCE")
    components = study.int_colData.listData["reducedDims"].listData["PCA"].to_pandas()
    obs = {str(name): column.astype(str) for name, column in study.colData.listData.items()}
    return AnnData(
        components.to_numpy(np.float32),
        obs=pd.DataFrame(obs, index=components.index.astype(str).rename(None)).astype("category"),
        var=pd.DataFrame(index=components.columns.astype(str).rename(None)),
    )
