"""The work of a round of boosting, in the simulator's counts, which do not vary between runs."""

import importlib
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture
def per_round(counters, monkeypatch):
    monkeypatch.setattr(counters, "engine_counters", True)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    costs = importlib.import_module("kernel_costs")
    problem = costs.generated(50_000, n_test=1)
    return lambda **limits: costs.per_round(problem, 1, **limits)[0]


def test_a_round_of_depth_six_keeps_to_its_instructions_and_registers(per_round, counters):
    assert 0 < sum(own["warp_instructions"] for own in per_round(max_depth=6).values()) < 11.1e6
    kernels = counters.snapshot()["kernels"]
    assert kernels["build_histograms"]["registers"] <= 64
    assert kernels["evaluate_splits"]["registers"] <= 112  # a cap of 80 makes it spill


def test_255_leaves_take_at_most_five_root_passes(per_round):
    stump, tree = per_round(max_depth=1), per_round(max_depth=None, max_leaf_nodes=255)
    atomics = [own["build_histograms"]["shared_atomics_native"] for own in (stump, tree)]
    assert 0 < atomics[1] <= 5 * atomics[0]
