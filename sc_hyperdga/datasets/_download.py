from pathlib import Path

_BASE_URL = "https://raw.githubusercontent.com/"
_HYPERDGA = "anissmedbouhi/HyperDGA/fd3ac2ec9e027475f502a1d7486488450c80c7e9/"
_IRIS = "Wang-Cankun/iris3api/ec6b742f9f42dc4f1a40a392ddfe8d3610ab9e63/data/"
_DEMUXLET = "yelabucsf/demuxlet_paper_code/ec493d3a4fdb78a1141588c196358dfab1030935/fig3/"
_GLOSCOPE = "epurdom/GloScope/458539a814210fafed1c5b0b800a06af9b3edcaf/data/"
_DIRECTORY_AND_SHA256 = {
    "dict_data_olsson.pkl": (_HYPERDGA, "5bbc7bdcb489fa658736ac637eda29cfe1115b27385108f48dd3dabbfa5a9781"),
    "dict_data_paul.pkl": (_HYPERDGA, "b8a0ac6d8b09286545024b22ddc4951606941b7dc85fedeff9c69bd0a8e71227"),
    "dict_data_planaria.pkl": (_HYPERDGA, "efcc78e745b7c59c0f24c8092aef133bddfd65224d256ffaafe41758a8c1b135"),
    "ifnb_2800.rda": (_IRIS, "e81d90bac3f120583b171655412c3866bb6ac9ca73c219e7ffa584be9b709c6f"),
    "ye1.ctrl.8.10.sm.best": (_DEMUXLET, "2eb8556fa52ed03b598463ac844af68e09492d963960e4c260503fad6b00c393"),
    "ye2.stim.8.10.sm.best": (_DEMUXLET, "dbed385727f880920a35acf82e3354161ca51a00bddeea4e7fac6fcdde73dfb5"),
    "example_SCE.rda": (_GLOSCOPE, "aa05395fba9c6bde302ff6a77961f0042e5615d2cf24f7215bf2c51b6d95adf9"),
}


def download_file(name: str) -> Path:
    """Return the path of the file `name` in scanpy's `datasetdir`. Download it if it is missing or its hash differs."""
    import pooch
    from scanpy import settings

    directory, sha256 = _DIRECTORY_AND_SHA256[name]
    return Path(pooch.retrieve(_BASE_URL + directory + name, known_hash=sha256, fname=name, path=settings.datasetdir))
