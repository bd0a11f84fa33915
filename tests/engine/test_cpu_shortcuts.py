"""Each of the CPU's shortcuts gives the bits of the plain way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone

import gpuensemble
from gpuensemble.backends.cpu import forest as cpu_forest
from gpuensemble.backends.cpu import packing
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble_kernels.cpu import sorting, tile_predict
from support.boosting_problems import SETTINGS, make_problem
from support.equality import assert_same_bits, assert_same_model, raw_output
from support.problems import CATEGORY_COLUMNS, TARGETS, awkward_table
from support.processes import run_python


def spy(monkeypatch, module, name):
    """The results of the function's calls from now on."""
    results, function = [], getattr(module, name)

    def watched(*arguments):
        results.append(function(*arguments))
        return results[-1]

    monkeypatch.setattr(module, name, watched)
    return results


@pytest.mark.parametrize("target", ["binary", "five classes", "many classes", "value", "count"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((64, 7), {}),
        ((65, 7), {"max_features": None}),
        ((3008, 7), {"min_samples_leaf": 3, "min_impurity_decrease": 1e-4}),
        ((3000, 17), {"max_depth": 9, "min_weight_fraction_leaf": 0.002, "max_features": 1}),
        ((9000, 70), {"max_features": 8}),
    ],
)
def test_the_usual_extra_trees_equal_the_general_growers(monkeypatch, target, shape, options):
    X, signal = awkward_table(shape[0], n_features=shape[1])
    task = "Regressor" if target in ("value", "count") else "Classifier"
    kind, y = getattr(gpuensemble, "ExtraTrees" + task), TARGETS[target](signal)
    forest = kind(3, categorical_features=CATEGORY_COLUMNS, random_state=0, **options)
    workspaces = spy(monkeypatch, cpu_forest, "new_extra_workspace")
    fast, n_made = clone(forest).fit(X, y), len(workspaces)
    monkeypatch.setattr(cpu_forest, "MOST_FEATURES", 0)  # which also rules out copies of the table
    assert_same_model(fast, forest.fit(X, y))
    assert 0 < n_made == len(workspaces)


@pytest.mark.parametrize("name", SETTINGS)
def test_features_that_share_a_byte_give_the_same_model(monkeypatch, name):
    estimator, (X, y, weights) = make_problem(name, n_rows=1300, n_rounds=3)
    X[:, 6] = np.where(X[:, 6] > 1, np.nan, X[:, 6] > 0)
    plain = clone(estimator).fit(X, y, weights)
    monkeypatch.setattr(packing, "_LEAST_BUNDLED_ROWS", 0)
    monkeypatch.setattr(packing, "_LEAST_BUNDLED_TREES", 0)
    assert_same_model(estimator.fit(X, y, weights), plain)


def test_one_hot_columns_share_a_byte_and_others_overflow_it(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(80)[rng.integers(0, 80, 6000)], rng.integers(0, 2, (6000, 11))]
    model, bundles = gpuensemble.GradientBoostingRegressor(), spy(monkeypatch, packing, "_bundles")
    y = X @ rng.normal(size=X.shape[1])
    bundled = clone(model.set_params(n_estimators=10, random_state=0)).fit(X, y)
    assert [len(own.features) for own in bundles[0]] == [81, 8, 2]
    monkeypatch.setattr(packing, "_MOST_BUNDLED_BINS", 0)
    assert_same_model(model.fit(X, y), bundled)


@pytest.mark.parametrize(
    ("name", "target", "options"),
    [
        ("GradientBoostingRegressor", "value", {"max_depth": 8}),
        ("GradientBoostingClassifier", "five classes", {}),
        ("AdaBoostClassifier", "five classes", {}),
        ("RandomForestClassifier", "two labels", {"max_depth": 5}),
        ("RandomForestRegressor", "value", {"max_leaf_nodes": 256}),
        ("RandomForestRegressor", "value", {"max_leaf_nodes": 257}),
    ],
)
def test_a_tile_predicts_what_a_walk_does(monkeypatch, name, target, options):
    X, signal = awkward_table(tile_predict.TILE + 77)
    model = getattr(gpuensemble, name)(n_estimators=3, categorical_features=CATEGORY_COLUMNS)
    model.set_params(n_jobs=1, **options).fit(X, TARGETS[target](signal))
    X[::7], calls = np.nan, spy(monkeypatch, tile_predict, "add_predictions")
    tiled = raw_output(model, X)
    assert bool(calls) == (options.get("max_leaf_nodes") != 257)
    monkeypatch.setattr(tile_predict, "MOST_LEAVES", 0)
    assert_same_bits(tiled, raw_output(model, X))


@pytest.mark.parametrize("width", [16, 32, 64])
@given(data=st.data())
def test_the_radix_sort_sorts(width, data):
    items = st.floats(allow_nan=False, width=width)
    values = data.draw(arrays(np.float64, st.integers(1, 60), elements=items))
    expected, keys = np.sort(values), np.empty((2, len(values)), np.int64)
    sorting.sort_values(values, keys, np.empty(2**sorting.DIGIT_BITS, np.int64))
    np.testing.assert_array_equal(values, expected)


def test_a_code_counts_the_edges_below_for_every_number_of_edges():
    edges = [np.arange(n, dtype=float) for n in range(255)]
    values = np.tile(np.r_[np.arange(-1, 256, 0.5), np.nan][:, None], len(edges))
    codes, starts = np.empty(values.T.shape, np.uint8), np.cumsum([0, *map(len, edges)])
    CpuBackend().encode(values, starts, np.concatenate(edges), codes, np.zeros(1, np.int32))
    for own, column in zip(edges, codes, strict=True):
        assert column.tolist() == [*np.searchsorted(own, values[:-1, 0]), 255]


def test_the_vector_instructions_compile_for_arm():
    code = """
        import llvmlite.binding as llvm, numba, numpy as np
        from gpuensemble_kernels.cpu import intrinsics, masks, vectors
        from gpuensemble_kernels.cpu.forest import gpair_scores

        @numba.njit(_nrt=False, error_model="numpy")
        def use_all(codes, sums, pairs, edges):
            intrinsics.prefetch(codes, intrinsics.black_box(sums[0]))
            vectors.add_words(sums, vectors.take_flags(codes, 0), (sums[0], sums[1]))
            masks.transpose_square(codes, sums, 0, codes, 64, 16)
            mask = masks.mask_at_most(codes, 0, sums[2], vectors.count_below(edges, 0, edges[0]))
            node = sums[0], sums[1], sums[2] > 0, sums[3], sums[4], sums[5]
            sums[0], sums[1] = masks.masked_range(codes, 0, mask)
            lowest = vectors.code_range(codes, sums[6])[0]
            sums[2], sums[3] = vectors.sum_pairs_up_to(codes, pairs, lowest)
            return gpair_scores.first_best_split(node, sums, sums, masks.masked_sum(sums, 0, mask))

        arrays = np.empty(1, np.uint8), np.empty(1, int), np.empty((1, 2), int), np.empty(1)
        use_all.compile(tuple(map(numba.typeof, arrays)))
        module = llvm.parse_assembly(use_all.inspect_llvm(use_all.signatures[0]))
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine()
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        print(machine.emit_assembly(module))
    """
    assembly = run_python(code)
    for instruction in ("prfm", "umin\tv", "fdiv\tv", "cmhs\tv"):
        assert instruction in assembly
