from sc_hyperdga.delaunay.high_dimensional._cost_model import (
    MAX_COST,
    MICROSECONDS_PER_MINUTE,
    CostEstimate,
    estimate_costs,
)


def test_insertion_is_cheaper_for_a_sparse_graph_and_all_pairs_for_a_dense_graph():
    sparse_costs = estimate_costs(100_000, 3, degree=15)
    dense_costs = estimate_costs(2000, 20, degree=1500)
    assert sparse_costs.insertion < sparse_costs.all_pairs
    assert dense_costs.all_pairs < dense_costs.insertion


def test_degree_is_capped_at_the_site_count():
    assert estimate_costs(1000, 10, degree=1e6) == estimate_costs(1000, 10, degree=1000)


def test_sampling_is_selected_only_if_the_graph_is_slow_and_much_more_expensive():
    costs = CostEstimate(all_pairs=2 * MAX_COST, insertion=5 * MICROSECONDS_PER_MINUTE, sampling=1)
    assert costs.is_within_budget(can_sample=False)
    assert not costs.is_within_budget(can_sample=True)
    assert costs._replace(sampling=4 * MICROSECONDS_PER_MINUTE).is_within_budget(can_sample=True)
    assert costs._replace(insertion=MICROSECONDS_PER_MINUTE / 60).is_within_budget(can_sample=True)


def test_expensive_sampling_does_not_increase_the_maximum_cost():
    assert not CostEstimate(all_pairs=2 * MAX_COST, insertion=2 * MAX_COST, sampling=MAX_COST).is_within_budget(
        can_sample=True
    )
