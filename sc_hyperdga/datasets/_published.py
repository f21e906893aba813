import pickle

import numpy as np
import pandas as pd
from anndata import AnnData
from natsort import natsorted

from ._download import download_file


def _load_embedding(study: str) -> AnnData:
    path = download_file(f"dict_data_{study}.pkl")
    groups = pickle.loads(path.read_bytes())  # safe to unpickle only because its hash is pinned
    labels = [str(label) for label, points in groups.items() for _ in points]
    obs = {"cell_type": pd.Categorical(labels, natsorted(set(labels)))}
    return AnnData(
        obs=pd.DataFrame(obs, index=np.arange(len(labels)).astype(str)),
        obsm={"X_poincare": np.concatenate(list(groups.values()))},
    )


def olsson() -> AnnData:
    """Download 382 cells of mouse myelopoiesis (Olsson et al. 2016), with their 9 types in ``obs["cell_type"]``.

    Like :func:`paul` and :func:`planaria`, this is the Poincaré Maps embedding (Klimovskaia et al. 2020) that Medbouhi
    et al. (2024) published, with the study's own labels and no expression. It is cached in
    `scanpy.settings.datasetdir`.

    Examples
    --------
    >>> hd.datasets.olsson().n_obs
    382
    """
    return _load_embedding("olsson")


def paul() -> AnnData:
    """Download 2,730 mouse myeloid progenitors (Paul et al. 2015), with their 20 types in ``obs["cell_type"]``.

    Examples
    --------
    >>> hd.datasets.paul().n_obs
    2730
    """
    return _load_embedding("paul")


def _classify_stage(cell_type: str) -> str:
    if cell_type.startswith(("late epi", "pharynx")):
        return "Differentiated"
    if cell_type == "epidermal neoblasts" or "progenitor" in cell_type:
        return "Progenitors"
    return "Neoblasts" if "neoblast" in cell_type else "Differentiated"


def planaria() -> AnnData:
    """Download 21,612 cells of a flatworm (Plass et al. 2018), with their 51 types in ``obs["cell_type"]``.

    ``obs["stage"]`` groups the types, by their names, into the three classes that Medbouhi et al. (2024) compare.

    Examples
    --------
    >>> hd.datasets.planaria().obs["stage"].value_counts(sort=False).to_dict()
    {'Neoblasts': 8307, 'Progenitors': 5936, 'Differentiated': 7369}
    """
    adata = _load_embedding("planaria")
    adata.obs["stage"] = pd.Categorical(
        adata.obs["cell_type"].map(_classify_stage), ["Neoblasts", "Progenitors", "Differentiated"]
    )
    return adata
