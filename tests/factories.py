"""Seeded inputs for the tests."""

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.neighbors import kneighbors_graph


def polar_to_cartesian(radius, angle):
    return np.c_[radius * np.cos(angle), radius * np.sin(angle)]


def sample_points(rng, n, d=2, spread=0.6, shift=0.0):
    """Sample Gaussian tangent vectors of length about `spread` at the origin, and apply the exponential map."""
    tangents = rng.normal(size=(n, d)) * spread / np.sqrt(d) + np.eye(d)[0] * shift
    length = np.linalg.norm(tangents, axis=1, keepdims=True)
    return tangents * np.tanh(length / 2) / length


def _sample_cocircular(rng, n):
    lattice_points = np.array(
        [(x, y) for x in range(-25, 26) for y in range(-25, 26) if x * x + y * y in (0, 25, 325, 625)]
    )
    return lattice_points[rng.integers(len(lattice_points), size=n)] / 32


SHAPES = {
    "random": lambda rng, n: sample_points(rng, n, spread=3),
    "clusters": lambda rng, n: rng.normal(size=(n, 2)) * 0.03 + np.sort(rng.integers(-1, 2, (n, 1)), axis=0) * 0.4,
    "grid": lambda rng, n: rng.integers(-5, 6, (n, 2)) / 8,
    "rounded": lambda rng, n: sample_points(rng, n, spread=1).round(1),
    "cocircular": _sample_cocircular,
    "nearly cocircular": lambda rng, n: polar_to_cartesian(0.5, rng.uniform(0, 7, n)),
    "collinear": lambda rng, n: rng.integers(-40, 41, (n, 1)) * np.array([1, 2]) / 128 + [0.125, 0],
    "nearly collinear": lambda rng, n: rng.uniform(-1, 1, (n, 1)) * [0.3, 0.7],
    "horocycle": lambda rng, n: (lambda z: np.c_[z.real, z.imag])(0.5 + 0.5 * np.exp(1j * rng.uniform(0.1, 6, n))),
    "duplicated": lambda rng, n: sample_points(rng, 9)[rng.integers(9, size=n)],
    "one point": lambda rng, n: np.tile([0.0, 0.25], (n, 1)) * rng.choice([-1, 1], (n, 1)) ** [1, 2],
    "boundary": lambda rng, n: polar_to_cartesian(1 - 10 ** rng.uniform(-15.5, -9, n), rng.uniform(0, 7, n)),
    "clustered at the boundary": lambda rng, n: polar_to_cartesian(
        1 - rng.uniform(3e-16, 1e-14, n), 1 + rng.uniform(0, 1e-14, n)
    ),
    "tiny": lambda rng, n: 0.4 + rng.normal(size=(n, 2)) * 1e-12,
    "underflowing": lambda rng, n: rng.normal(size=(n, 2)) * 10.0 ** rng.choice([-1, -80, -170, -320], (n, 1)),
}


def make_adata(points, **columns):
    obs = pd.DataFrame(columns).set_axis([f"cell{k}" for k in range(len(points))])
    return AnnData(obs=obs, obsm={"X_poincare": points})


def make_three_groups(n=120, seed=0, d=2):
    rng = np.random.default_rng(seed)
    points = np.vstack([sample_points(rng, n // 3, d, shift=shift) for shift in (0, 0.5, 2)])
    return make_adata(points, kind=pd.Categorical(np.repeat([*"abc"], n // 3)), batch=rng.choice(["x", "y"], n))


def load_reference_dataset(data_directory, name):
    data = np.load(data_directory / "data" / f"{name}.npz")
    return make_adata(data["points"], **{column: data[column] for column in ("cell_type", "stage") if column in data})


FAMILIES = ["A B C AB BC CA ABC", "AB BC A B C", "ABCDEF BCD CDE A", "ABCDEFG ABCDE ABC A", "ABC BCD CDE DEA EAB"]
"""Table 1 of Sun and Nielsen (2019)."""


def make_letter_sets(words):
    return {word: list(word) for word in words.split()}


def simulate_null_cells(rng, n, m, digits=16):
    return make_adata(sample_points(rng, n + m).round(digits), kind=np.repeat(["a", "b"], [n, m]))


def simulate_null_donors(rng, n, m, paired, n_donors=12):
    """Simulate donor effects and no condition effect. Samples of the two conditions have `n` and `m` cells."""
    samples = [(d, k) for d in range(n_donors) for k in (0, 1) if paired or d % 2 == k]
    donor, kind = np.repeat(samples, [(n, m)[k] for _, k in samples], axis=0).T
    shifts = rng.normal(0, 0.06, (n_donors, 2))[donor] + rng.normal(0, 0.02, (n_donors, 2, 2))[donor, kind]
    return make_adata(rng.normal(0, 0.1, (len(donor), 2)) + shifts, kind=kind, donor=donor)


NULL_DESIGNS = {
    "Cells: 300 against 300": lambda rng: simulate_null_cells(rng, 300, 300),
    "Cells: 40 against 40": lambda rng: simulate_null_cells(rng, 40, 40),
    "Cells: 50 against 1,500": lambda rng: simulate_null_cells(rng, 50, 1500),
    "Cells: 15 against 1,500": lambda rng: simulate_null_cells(rng, 15, 1500),
    "Cells: 300 against 300, on about 120 sites": lambda rng: simulate_null_cells(rng, 300, 300, 1),
    "12 donors, paired, 30 cells a sample": lambda rng: simulate_null_donors(rng, 30, 30, True),
    "12 donors, unpaired, 30 cells a sample": lambda rng: simulate_null_donors(rng, 30, 30, False),
    "12 donors, paired, 50 against 10": lambda rng: simulate_null_donors(rng, 50, 10, True),
    "12 donors, unpaired, 50 against 10": lambda rng: simulate_null_donors(rng, 50, 10, False),
}


def compute_null_pvalues(name, count, **options):
    import sc_hyperdga as hd

    pvalues, rng = [], np.random.default_rng(0)
    for _ in range(count):
        adata = NULL_DESIGNS[name](rng)
        replicate = "donor" if "donor" in adata.obs else None
        pvalues.append(
            hd.tl.hyperdga_test(adata, "kind", replicate=replicate, rng=rng, out=True, **options)["pvalue"][0, 1]
        )
    return np.array(pvalues)


def make_adata_with_graph(features, k=14, key="neighbors"):
    """Store what `sc.pp.neighbors(adata, use="X")` would, without its compile time."""
    adata = AnnData(np.asarray(features, float))
    adata.obsp[f"{key}_distances"] = kneighbors_graph(adata.X, min(k, len(features) - 1), mode="distance")
    adata.uns[key] = {"distances_key": f"{key}_distances", "params": {"use_rep": "X"}}
    return adata


def sample_blobs(n=300, spread=1.0, n_blobs=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 5)) + spread * rng.normal(size=(n_blobs, 5))[np.arange(n) % n_blobs]
