import numpy as np
import pytest
from anndata import AnnData
from factories import polar_to_cartesian, sample_points

import sc_hyperdga as hd

POINTS = sample_points(np.random.default_rng(0), 50, spread=2)
SQUARED_NORMS = (POINTS**2).sum(axis=1, keepdims=True)
LORENTZ = np.c_[1 + SQUARED_NORMS, 2 * POINTS] / (1 - SQUARED_NORMS)


def convert_embedding(values, **keywords):
    adata = AnnData(obsm={"X_latent": values})
    hd.pp.to_poincare(adata, "latent", **keywords)
    return adata.obsm["X_poincare"]


@pytest.mark.parametrize("curvature", [-1, 1, 4, -0.25])
@pytest.mark.parametrize(
    ("values", "keywords"),
    [
        (POINTS, {"model": "poincare"}),
        (2 * POINTS / (1 + SQUARED_NORMS), {"model": "klein"}),
        (LORENTZ, {"model": "lorentz"}),
        (LORENTZ[:, [1, 2, 0]], {"model": "lorentz", "time_axis": -1}),
        (LORENTZ[:, 1:], {"model": "lorentz_spatial"}),
    ],
)
def test_every_model_gives_the_same_points(values, keywords, curvature):
    np.testing.assert_allclose(
        convert_embedding(values / abs(curvature) ** 0.5, curvature=curvature, **keywords), POINTS, atol=1e-12
    )


def test_float32_lorentz_points_keep_their_radius():
    radius = np.linspace(1, 32, 40)
    values = np.c_[np.cosh(radius), polar_to_cartesian(np.sinh(radius), radius)].astype(np.float32)
    np.testing.assert_allclose(
        hd.geometry.distance(convert_embedding(values, model="lorentz"), [0, 0]), radius, rtol=1e-3
    )


def test_scphere_points_keep_their_radius(reference_data):
    values = np.load(reference_data / "data" / "scphere_lorentz.npz")["points"]
    np.testing.assert_allclose(
        np.cosh(hd.geometry.distance(convert_embedding(values, model="lorentz"), [0, 0])), values[:, 0], rtol=1e-4
    )


def test_max_radius_clips_points_outside_the_ball_only_within_rounding_error(caplog):
    values = np.array([[0.5, 0], [0, 1], [0.6, 0.8000001]], np.float32)
    with pytest.raises(ValueError, match=r"2 of 3 cells.*max_radius"):
        convert_embedding(values, model="poincare")
    radii = hd.geometry.distance(convert_embedding(values, model="poincare", max_radius=12), [0, 0])
    np.testing.assert_allclose(radii, [np.log(3), 12, 12])
    assert "2 cells" in caplog.text
    with pytest.raises(ValueError, match="UMAP"):
        convert_embedding(values * 1.1, model="poincare", max_radius=12)


def test_cells_with_nan_coordinates_remain_nan():
    values = np.vstack([LORENTZ, [np.nan, 0, 0]])
    np.testing.assert_allclose(
        convert_embedding(values, model="lorentz"), np.vstack([POINTS, [np.nan] * 2]), atol=1e-12
    )


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        (
            LORENTZ / np.linalg.norm(LORENTZ, axis=1, keepdims=True),
            {"model": "lorentz"},
            "not on a hyperboloid.*sphere",
        ),
        (LORENTZ[:, ::-1], {"model": "lorentz"}, "time_axis"),
        (POINTS, {"model": "Poincaré"}, "Did you mean 'poincare'"),
        (POINTS, {"model": "poincare", "curvature": 0}, "curvature"),
    ],
)
def test_invalid_models_are_rejected(values, keywords, message):
    with pytest.raises(ValueError, match=message):
        convert_embedding(values, **keywords)


def test_input_is_overwritten_only_with_an_explicit_key():
    adata = AnnData(obsm={"X_poincare": POINTS / 2})
    with pytest.raises(ValueError, match=r"pass out='obsm.X_poincare' to replace it"):
        hd.pp.to_poincare(adata, "X_poincare", model="poincare", curvature=4)
    hd.pp.to_poincare(adata, "X_poincare", model="poincare", curvature=4, key_added="X_poincare")
    np.testing.assert_array_equal(adata.obsm["X_poincare"], POINTS)
