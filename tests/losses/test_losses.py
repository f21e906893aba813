import numpy as np
import pytest
import reference
import torch
from factories import sample_points

import sc_hyperdga as hd
from sc_hyperdga import losses


def compute_seeded_hyperdga(a, b, **keywords):
    return losses.hyperdga(a, b, generator=torch.Generator().manual_seed(0), **keywords)


def make_batches(n, m, d=2, shift=0.5, dtype=torch.float64):
    rng = np.random.default_rng(0)
    return [
        torch.tensor(x, dtype=dtype, requires_grad=True)
        for x in (sample_points(rng, n, d), sample_points(rng, m, d, shift=shift))
    ]


def compute_reference_loss(a, b):
    """Compute the loss L on one graph, from the weights of all pairs of cells."""
    sites, site_of_cell, site_sizes = np.unique(np.vstack([a, b]), axis=0, return_inverse=True, return_counts=True)
    edge_weights = np.diag(2.0 / site_sizes)
    for u, v in (reference.find_edges_by_definition if a.shape[1] == 2 else reference.find_edges_any_dimension)(sites):
        edge_weights[u, v] = edge_weights[v, u] = 1 / (site_sizes[u] * site_sizes[v])
    edge_weights = edge_weights[np.ix_(site_of_cell, site_of_cell)] * (1 - np.eye(len(site_of_cell)))
    lengths = hd.geometry.distance(sites[site_of_cell][:, None], sites[site_of_cell])
    weights = edge_weights * np.exp(-lengths / np.average(lengths, weights=edge_weights))
    expected_fraction = 2 * len(a) * len(b) / len(site_of_cell) / (len(site_of_cell) - 1)
    return 1 - 2 * weights[: len(a), len(a) :].sum() / (expected_fraction * weights.sum())


@pytest.mark.parametrize(("n", "m", "d", "digits"), [(1, 1, 2, 9), (3, 9, 2, 9), (70, 66, 2, 1), (20, 17, 4, 9)])
def test_the_loss_equals_its_definition(n, m, d, digits):
    a, b = (x.detach().round(decimals=digits) + 0.0 for x in make_batches(n, m, d))
    generator, terms = torch.Generator().manual_seed(0), [compute_reference_loss(a.numpy(), b.numpy())]
    for block_size in min(8, n, m), min(64, n, m):
        permuted_batches = [x[torch.randperm(len(x), generator=generator)].numpy() for x in (a, b)]
        terms.append(
            np.mean(
                [
                    compute_reference_loss(*(x[k : k + block_size] for x in permuted_batches))
                    for k in range(0, min(n, m) - block_size + 1, block_size)
                ]
            )
        )
    assert compute_seeded_hyperdga(a, b).item() == pytest.approx(np.mean(terms), abs=1e-9)


def test_wasserstein_equals_the_metric():
    a, b = make_batches(40, 25, 3)
    assert losses.wasserstein(a, b).item() == pytest.approx(hd.metrics.wasserstein(a.detach(), b.detach(), rtol=0))


@pytest.mark.parametrize("loss", [compute_seeded_hyperdga, losses.wasserstein])
class TestBothLosses:
    @pytest.mark.parametrize(("n", "m", "d"), [(18, 21, 2), (2, 1, 2), (9, 10, 10)])
    def test_gradients_equal_finite_differences(self, loss, n, m, d):
        curvature = torch.tensor(0.8, dtype=torch.float64, requires_grad=True)
        assert torch.autograd.gradcheck(lambda a, b, c: loss(a, b, curvature=c), [*make_batches(n, m, d), curvature])

    @pytest.mark.parametrize("kind", ["equal", "coincident", "boundary"])
    def test_gradients_are_finite(self, loss, kind):
        a, b = (x.detach() for x in make_batches(30, 30, dtype=torch.float32))
        if kind == "boundary":
            a, b = (x / x.norm(dim=1, keepdim=True) * (1 - 3e-7) for x in (a, b))
        else:
            a = b = a[[0] * 30] if kind == "coincident" else a
        result = loss(a.requires_grad_(), b.detach())
        result.backward()
        assert (result.dtype, result.shape) == (torch.float32, ())
        assert result.isfinite()
        assert a.grad.isfinite().all()

    def test_loss_is_invariant_under_an_isometry(self, loss):
        a, b = make_batches(150, 140)
        translated = [torch.tensor(hd.geometry.move_to_origin(x.detach(), [0.7, -0.6])) for x in (a, b)]
        assert loss(*translated).item() == pytest.approx(loss(a, b).item())

    def test_curvature_is_read_from_geoopt_tensors(self, loss, monkeypatch):
        # geoopt 0.5.1 compiles its functions with `torch.jit.script`, which PyTorch has removed. They also run without.
        monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
        geoopt = pytest.importorskip("geoopt")
        ball = geoopt.PoincareBall(0.25)
        a, b = make_batches(20, 20)
        scaled_batches = [geoopt.ManifoldParameter(2 * x.detach(), manifold=ball) for x in (a, b)]
        result = loss(*scaled_batches)
        result.backward()
        assert result.item() == pytest.approx(
            loss(a, b).item() * (1 if loss is compute_seeded_hyperdga else 2), rel=1e-6
        )
        assert result.item() == pytest.approx(loss(2 * a, 2 * b, curvature=-0.25).item(), rel=1e-6)
        assert scaled_batches[0].grad.abs().sum() > 0

    @pytest.mark.parametrize(
        ("b", "message"),
        [
            (torch.tensor([[0, 0], [1.0, 0]]), r"b is not in the Poincaré ball of radius 1: 1 of 2"),
            (torch.full((1, 2), torch.nan), "or NaN"),
            (torch.zeros(2, 3), "same space"),
            (torch.zeros(0, 2), "a row for each point"),
            (np.zeros((2, 2)), "tensor of floats"),
        ],
    )
    def test_invalid_input_raises(self, loss, b, message):
        with pytest.raises((ValueError, TypeError), match=message):
            loss(torch.zeros(2, 2), b)


def test_gradient_descent_moves_a_distant_batch_toward_its_target():
    a, b = (x.detach() for x in make_batches(200, 200, shift=2.5))
    offset = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    compute_seeded_hyperdga(a + offset, b).backward()
    assert offset.grad[0] < -abs(offset.grad[1])
