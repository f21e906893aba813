"""Trials of `tl.hyperdga_test` on real cells: known effects, null designs, and the E-test as a baseline."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial.distance import cdist

import sc_hyperdga as hd

SUBTEST_COLUMNS = ["pvalue_edges", "pvalue_energy", "pvalue_shift", "pvalue_spread"]


def compute_rms_std(pcs):
    """Return the square root of the mean column variance of `pcs`."""
    return np.sqrt(pcs.var(axis=0).mean())


def draw_direction(rng, d):
    vector = rng.normal(size=d)
    return vector / np.linalg.norm(vector)


def shift_cells(rng, cells, population, n_sds=0.35):
    return cells + n_sds * compute_rms_std(population) * draw_direction(rng, cells.shape[1])


def _compute_first_axis(population):
    variances, axes = np.linalg.eigh(np.cov(population.T))
    return np.sqrt(variances[-1]), axes[:, -1]


def _shift_along_first_axis(rng, cells, population):
    std, axis = _compute_first_axis(population)
    return cells + 0.3 * std * axis


def _shift_subpopulation(rng, cells, population):
    count = round(0.08 * len(cells))
    return np.vstack([shift_cells(rng, cells[:count], population, n_sds=6), cells[count:]])


def _scale_dispersion(rng, cells, population):
    center = population.mean(axis=0)
    return center + 1.08 * (cells - center)


def _make_bimodal(rng, cells, population):
    signs = rng.choice([-1, 1], (len(cells), 1))
    return cells + signs * 2 * compute_rms_std(population) * draw_direction(rng, cells.shape[1])


def _reflect_upper_tail(rng, cells, population):
    """Replace half of the cells in the top quarter of the first axis by their reflections about the median."""
    axis = _compute_first_axis(population)[1]
    median, quartile = np.quantile(population @ axis, [0.5, 0.75])
    is_moved = (cells @ axis > quartile) & (rng.random(len(cells)) < 0.5)
    return cells - 2 * np.outer(is_moved * (cells @ axis - median), axis)


EFFECTS = {
    "Shift of 0.35 SD, any direction": shift_cells,
    "Shift of 0.3 of the first axis's SD": _shift_along_first_axis,
    "8% of the cells move 6 SD": _shift_subpopulation,
    "Spread by 1.08": _scale_dispersion,
}
OTHER_EFFECTS = {
    "Split in two, 2 SD each way": _make_bimodal,
    "Half of the first axis's top quarter is mirrored": _reflect_upper_tail,
}


def simulate_effect(rng, population, effect, n=200):
    """Draw two groups of `n` cells from `population`, and apply `effect` to the second."""
    pcs = np.asarray(population[rng.choice(len(population), 2 * n, replace=False)], float)
    pcs[n:] = effect(rng, pcs[n:], population)
    obs = pd.DataFrame({"group": np.repeat(["a", "b"], n)}).rename(index=str)
    return AnnData(obs=obs, obsm={"X_pca": pcs})


def run_e_test(rng, adata, n_permutations=999):
    """Return the permutation p-value of the energy distance between the groups' PCs."""
    is_b = (adata.obs["group"] == "b").to_numpy()
    signs = np.where(is_b, 1 / is_b.sum(), -1 / (~is_b).sum())
    label_matrix = np.vstack([signs, rng.permuted(np.tile(signs, (n_permutations, 1)), axis=1)])
    energies = -(label_matrix @ cdist(adata.obsm["X_pca"], adata.obsm["X_pca"]) * label_matrix).sum(axis=1)
    return np.mean(energies >= energies[0])


def stack_trials(adata, draws):
    """Build one stratum from each of `draws`: a dict of `row` (indices into `adata`) and columns such as `group`."""
    obs = pd.concat([pd.DataFrame(draw).assign(trial=k) for k, draw in enumerate(draws)], ignore_index=True)
    rows = obs.pop("row").to_numpy()
    obsm = {key: adata.obsm[key][rows] for key in ("X_pca", "X_poincare")}
    return AnnData(obs=obs.rename(index=str), obsm=obsm)


def run_trials(trials, source="X_pca", **options):
    """Test each stratum, using the columns `donor` and `batch` if they exist."""
    replicate = "donor" if "donor" in trials.obs else None
    block = "batch" if "batch" in trials.obs else None
    result = hd.tl.hyperdga_test(
        trials, "group", within="trial", replicate=replicate, block=block, source=source, out=True, **options
    )
    return hd.get.pairs(result)


def draw_random_cells(rng, covid, n, m, n_distinct=None):
    rows = rng.choice(covid.n_obs, n_distinct or n + m, replace=False)
    if n_distinct:
        rows = rng.choice(rows, n + m)
    return {"row": rows, "group": np.repeat([0, 1], [n, m])}


def group_rows(adata, column):
    return list(adata.obs.groupby(column, observed=True).indices.values())


def _draw_unbalanced_cell_blocks(rng, patients):
    first, second = (rng.permutation(patients[k])[:60] for k in rng.choice(len(patients), 2, replace=False))
    return {
        "row": np.r_[first, second],
        "group": np.repeat([0, 1, 0, 1], [48, 12, 12, 48]),
        "batch": np.repeat([0, 1], 60),
    }


def _draw_samples(rng, patients, donors, groups, sizes):
    """Draw each sample from its donor's cells. The two samples of a paired donor are disjoint."""
    permuted = {donor: rng.permutation(patients[donor]) for donor in donors}
    rows = [permuted[donor][group::2][: sizes[group]] for donor, group in zip(donors, groups, strict=True)]
    counts = list(map(len, rows))
    return {"row": np.concatenate(rows), "group": np.repeat(groups, counts), "donor": np.repeat(donors, counts)}


def split_patients(rng, patients, n=0, m=0, n_paired=0, sizes=(30, 30)):
    """Assign `n` patients to group 0, `m` to group 1, and `n_paired` to both."""
    selected = rng.permutation(len(patients))[: n + m + n_paired]
    donors = np.r_[selected, selected[n + m :]]
    return _draw_samples(rng, patients, donors, np.repeat([0, 1, 0, 1], [n, m, n_paired, n_paired]), sizes)


def _match_patients(rng, patients, n):
    """Pair different patients, so that the samples of a pair differ by more than cell-level noise."""
    draw = split_patients(rng, patients, n, n)
    return draw | {"donor": np.tile(np.arange(n).repeat(30), 2)}


def _draw_unbalanced_patient_blocks(rng, patients, n_majority, n_minority):
    """Use the halves of `patients` as blocks, each with `n_majority` of one group and `n_minority` of the other."""
    half = len(patients) // 2
    donors = np.r_[
        rng.permutation(half)[: n_majority + n_minority], half + rng.permutation(half)[: n_majority + n_minority]
    ]
    draw = _draw_samples(
        rng, patients, donors, np.repeat([0, 1, 0, 1], [n_majority, n_minority, n_minority, n_majority]), (30, 30)
    )
    return draw | {"batch": draw["donor"] // half}


def list_patient_rows(covid):
    """Return the rows of each patient, sorted along the first principal axis of the patients' means."""
    patients = group_rows(covid, "sample_id")
    means = np.array([covid.obsm["X_pca"][rows].mean(axis=0) for rows in patients])
    return [patients[k] for k in np.argsort(means @ _compute_first_axis(means)[1])]


PATIENT_NULLS = {
    **{f"{n} against {m}": partial(split_patients, n=n, m=m) for n, m in [(3, 3), (4, 4), (5, 5), (10, 10), (3, 10)]},
    "3 against 3, samples at 5:1": partial(split_patients, n=3, m=3, sizes=(50, 10)),
    "6 against 6, samples at 5:1": partial(split_patients, n=6, m=6, sizes=(50, 10)),
    "3 paired": partial(split_patients, n_paired=3),
    "8 paired": partial(split_patients, n_paired=8),
    "8 paired, samples at 5:1": partial(split_patients, n_paired=8, sizes=(50, 10)),
    "5 pairs of different patients": partial(_match_patients, n=5),
    "3 paired, and 2 against 2": partial(split_patients, n=2, m=2, n_paired=3),
    "5 paired, and 4 against 1": partial(split_patients, n=4, m=1, n_paired=5),
    "Blocks of 3 + 1 and 1 + 3": partial(_draw_unbalanced_patient_blocks, n_majority=3, n_minority=1),
    "Blocks of 7 + 3 and 3 + 7": partial(_draw_unbalanced_patient_blocks, n_majority=7, n_minority=3),
}


def run_patient_nulls(covid, name, count):
    rng = np.random.default_rng(list(PATIENT_NULLS).index(name))
    patients = list_patient_rows(covid)
    return run_trials(stack_trials(covid, [PATIENT_NULLS[name](rng, patients) for _ in range(count)]))


def run_cell_nulls(covid, count):
    """Yield the name and the result table of each null design between cells, with `count` trials each."""
    rng = np.random.default_rng(0)

    def draw_trials(n, m, n_distinct=None):
        return stack_trials(covid, [draw_random_cells(rng, covid, n, m, n_distinct) for _ in range(count)])

    for n, m in (5, 5), (12, 12), (100, 100), (5, 200), (30, 300):
        yield f"{n} against {m}", run_trials(draw_trials(n, m))
    yield "40 against 40, copies of 10 cells", run_trials(draw_trials(40, 40, 10))
    trials = draw_trials(50, 50)
    trials.obsm["X_pca"] = np.round(trials.obsm["X_pca"][:, :3] / covid.obsm["X_pca"][:, :3].std(axis=0))
    trials.obsm["X_poincare"] = np.trunc(trials.obsm["X_poincare"] * 8) / 8
    yield "50 against 50, on a grid", run_trials(trials)
    trials = draw_trials(20, 80)
    trials.obsm["X_pca"] = trials.obsm["X_pca"][:, :1]
    trials.obsm["X_poincare"] = trials.obsm["X_poincare"] * [1, 0]
    yield "20 against 80, on a line", run_trials(trials)
    yield "20 against 80, in the embedding only", run_trials(draw_trials(20, 80), source="X_poincare")
    patients = list_patient_rows(covid)
    blocked = stack_trials(covid, [_draw_unbalanced_cell_blocks(rng, patients) for _ in range(count)])
    yield "Blocks of 48 + 12 and 12 + 48", run_trials(blocked)


def run_one_nonnull_stratum(covid, n_strata=600, n=20):
    """Test `n_strata` strata. The first compares T cells with B cells, and the others random cells."""
    rng = np.random.default_rng(0)
    rows = [np.flatnonzero(covid.obs["cluster_id"] == name)[:n] for name in ("CD4", "B_cell")]
    different_types = {"row": np.concatenate(rows), "group": np.repeat([0, 1], n)}
    return run_trials(
        stack_trials(covid, [different_types, *(draw_random_cells(rng, covid, n, n) for _ in range(n_strata - 1))])
    )


def select_largest_donors(kang):
    """Keep the three largest donors and the six largest cell types."""
    is_selected = np.ones(kang.n_obs, bool)
    for column, count in ("donor", 3), ("cell_type", 6):
        is_selected &= kang.obs[column].isin(kang.obs[column].value_counts().index[:count]).to_numpy()
    return kang[is_selected].copy()


def compute_population_energy(pcs, samples_a, samples_b):
    """Return the energy distance between two populations under two-stage sampling: first a sample, then a cell."""
    rows = np.concatenate([*samples_a, *samples_b])
    signed_groups = [(1, samples_a), (-1, samples_b)]
    weights = np.concatenate(
        [np.full(len(sample), sign / len(sample) / len(group)) for sign, group in signed_groups for sample in group]
    )
    return -weights @ cdist(pcs[rows], pcs[rows]) @ weights


def run_coverage_trials(adata, samples_a, samples_b, paired, count, n_donors=8, n_cells=30):
    """Draw donors and their cells with replacement. Return the true effect, and the table of estimates."""
    rng = np.random.default_rng(0)
    n = n_donors if paired else n_donors // 2

    def draw_trial():
        donors_a = rng.integers(len(samples_a), size=n)
        donors_b = donors_a if paired else rng.integers(len(samples_b), size=n)
        samples = [samples_a[k] for k in donors_a] + [samples_b[k] for k in donors_b]
        return {
            "row": np.concatenate([rng.choice(sample, n_cells) for sample in samples]),
            "group": np.repeat([0, 1], n * n_cells),
            "donor": (np.arange(2 * n) % n_donors).repeat(n_cells),
        }

    table = run_trials(stack_trials(adata, [draw_trial() for _ in range(count)]), n_permutations=1)
    return compute_population_energy(adata.obsm["X_pca"], samples_a, samples_b), table


def list_sample_rows(adata, donor_column, mask, max_cells=150):
    """Return, for each donor that has any, up to `max_cells` row indices where `mask` is true."""
    mask = np.asarray(mask)
    return [rows[mask[rows]][:max_cells] for rows in group_rows(adata, donor_column) if mask[rows].any()]
