import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kernelmethods as km
from kernelmethods import tiles
from kernelmethods.gram import gram_of, memory_budget
from kernelmethods.kernels import InnerProduct, SquaredDistance
from kernelmethods.svm.row_cache import RowCache
from kernelmethods.tiles import device


class Arctan(km.Kernel):
    """Its formula is beyond the compiled loop, so XLA runs it."""

    gamma: float = 1.0
    quantity = SquaredDistance()

    def profile(self, squared_distance):
        return 1 - jnp.arctan(self.gamma * squared_distance) * (2 / np.pi)


class Formula(km.Kernel):
    function: object
    static = ("function",)
    quantity = InnerProduct()

    def profile(self, product):
        return self.function(jnp, product)


@pytest.fixture
def accelerator(monkeypatch):
    """Sends the work down the path that a GPU takes."""
    monkeypatch.setattr(tiles, "on_accelerator", lambda device: True)
    monkeypatch.setattr(device, "WORTH_SENDING", 0)


FORMULAS = {
    "exp": lambda xp, x: xp.exp(x),
    "tanh": lambda xp, x: xp.tanh(x),
    "log1p": lambda xp, x: xp.log1p(x),
    "libm": lambda xp, x: xp.log(abs(x)) * xp.sin(x) * xp.cos(x) * abs(x) ** 0.3,
    "powers": lambda xp, x: x**-2 * xp.square(x) * xp.sqrt(x),
    "extremes": lambda xp, x: xp.maximum(xp.sqrt(x), 2.0) - xp.minimum(0.5, xp.sqrt(x)),
    "choices": lambda xp, x: (
        xp.where(x < 1, -x, 2.0) + xp.where(x >= -1, 1.0, xp.where(x <= -9, x, 0.0))
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_compiled_formulas_are_accurate_over_the_whole_range(name, rng):
    sizes = np.r_[10 ** rng.uniform(-100, 100, 500), rng.uniform(0, 700, 500), rng.random(500), 1]
    x, kernel = np.r_[sizes, -sizes][:, None], Formula(FORMULAS[name])
    assert isinstance(tiles.prepare(kernel, x)[0], tiles.CompiledEngine)
    with np.errstate(all="ignore"):
        assert_allclose(kernel([[1.0]], x)[0], FORMULAS[name](np, x[:, 0]), rtol=2e-15)


def check_rows_and_products(gram, K, rng):
    rows, columns = rng.permutation(len(K))[:101], rng.permutation(len(K))[:550]
    part, expected = gram.over(columns), K[np.ix_(rows, columns)]
    out = np.empty(expected.shape)
    part.fill(rows, out)
    assert_allclose(out, expected, rtol=1e-11, atol=1e-12)
    assert_allclose(gram.diagonal, K.diagonal(), rtol=1e-11)
    for weights in (
        rng.normal(size=(101, 1)),
        sparse.random_array((101, 4), density=0.3, rng=rng).tocsr(),
    ):
        assert_allclose(part.combine(rows, weights), weights.T @ expected, rtol=1e-10, atol=1e-10)


def naive(X):
    squared = cdist(X, X, "sqeuclidean")
    return {
        km.RBF(0.1): np.exp(-0.1 * squared),
        km.Linear(2): X @ X.T + 2,
        km.Laplacian(0.1) + km.Polynomial(2): np.exp(-0.1 * cdist(X, X, "cityblock"))
        + (X @ X.T) ** 2,
        Arctan(0.1): 1 - np.arctan(0.1 * squared) * (2 / np.pi),
    }


@pytest.mark.parametrize("layout", ["dense", "sparse", "mostly one value", "very wide"])
def test_rows_and_products_match_naive_ones(layout, rng):
    X = rng.normal(size=(1100, 45)) * (rng.random((1100, 45)) < np.geomspace(0.6, 0.002, 45))
    X = {"dense": X[:, :7], "mostly one value": X + 3}.get(layout, X)
    given = sparse.csr_array(X) if layout in ("sparse", "very wide") else X
    if layout == "very wide":
        given = sparse.csr_array((given.data, given.indices * 10**7, given.indptr), (1100, 10**9))
    for kernel, K in naive(X).items():
        if not (layout == "very wide" and isinstance(kernel, km.Linear)):
            check_rows_and_products(gram_of(kernel, given), K, rng)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_accelerator_path_gives_the_same_values(layout, accelerator, rng):
    X = rng.normal(size=(600, 5))
    with memory_budget(32):
        for kernel, K in naive(X).items():
            check_rows_and_products(gram_of(kernel, layout(X)), K, rng)


def test_a_users_matrix_and_function(rng):
    X = rng.normal(size=(600, 5))
    check_rows_and_products(gram_of("precomputed", X @ X.T), X @ X.T, rng)
    for megabytes in 1, 100:
        with memory_budget(megabytes):
            check_rows_and_products(gram_of(lambda A, B: A @ B.T, X), X @ X.T, rng)


def test_very_wide_queries_may_have_features_that_the_reference_lacks():
    X = sparse.csr_array(([1.0, 2.0, 3.0, 1.0], [3, 4, 10**6, 10**7], [0, 4]), (1, 10**8))
    Y = sparse.csr_array(([1.0, 5.0], [10**6, 10**6 + 1], [0, 2]), (1, 10**8))
    assert_allclose((km.RBF(0.1) * km.Linear())(X, Y), 3 * np.exp(-3.5))


def test_a_value_does_not_depend_on_its_place_in_a_tile(rng):
    X, kernel = rng.normal(size=(700, 9)), km.RBF(0.2)
    assert_array_equal(kernel(X[333:334], X[530:537]), kernel(X)[333:334, 530:537])


def test_the_row_cache_keeps_to_its_size(rng):
    X = rng.normal(size=(50, 2))
    cache, weights = RowCache(gram_of(km.RBF(), X), 50 * 10), rng.normal(size=7)
    assert_allclose(cache.combine(np.arange(7), weights), weights @ km.RBF()(X[:7], X))
    assert cache.combine(np.arange(5, 12), weights) is None


def test_a_fit_and_a_prediction_keep_to_the_budget(rng):
    X = rng.normal(size=(4000, 4))
    y = X[:, 0] * X[:, 1] + rng.normal(size=4000) > 0
    expected = km.SVC(tol=1e-7).fit(X, y).decision_function(X)
    tracemalloc.start()
    with memory_budget(2):
        found = km.SVC(tol=1e-7).fit(X, y).decision_function(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6  # the matrix would take 128 MB
    assert_allclose(found, expected, atol=1e-4)


def run_of_fits(kernel, rng, features):
    for rows in np.geomspace(20, 2600, 14).astype(int):
        X = rng.normal(size=(rows, rng.choice(features)))
        model = km.SVC(kernel(rng.uniform(0.1, 1)), C=rng.uniform(0.1, 5)).fit(X, X[:, 0] > 0)
        model.predict(X)
        model.predict(X[:1])


def test_new_sizes_and_parameters_compile_nothing(compilations, rng):
    run_of_fits(km.RBF, rng, [3])
    with compilations() as found:
        run_of_fits(km.RBF, rng, range(1, 30))
        run_of_fits(km.Matern, rng, range(1, 30))
    assert found == []


def test_a_formula_for_xla_compiles_a_few_times(compilations, rng):
    with compilations() as found:
        run_of_fits(lambda gamma: 2 * Arctan(gamma), rng, range(1, 30))
    assert 1 <= found.count("xla") <= 3


def test_the_accelerator_path_compiles_a_few_times(compilations, accelerator, rng):
    with compilations() as found, memory_budget(32):
        run_of_fits(km.RationalQuadratic, rng, range(1, 9))
    assert 1 <= found.count("xla") <= 9


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_costly_matrices_are_mirrored_and_completed_exactly(layout, rng):
    X = rng.normal(size=(531, 150)) * (rng.random((531, 150)) < 0.6)
    K, kernel = np.exp(-0.01 * cdist(X, X, "sqeuclidean")), km.RBF(0.01)
    assert_allclose(kernel(layout(X)), K, rtol=1e-12)
    cache = RowCache(gram_of(kernel, layout(X)), K.size)
    cache.load(rng.permutation(len(K))[:70])
    cache.load_the_rest()
    assert_allclose(cache.values[cache.slots, : len(K)], K, rtol=1e-12)


def test_skew_is_found_anywhere_in_a_users_matrix(rng):
    for row, column in [(0, 599), (598, 599), *rng.permutation(600)[:40].reshape(-1, 2)]:
        K = np.eye(600)
        K[row, column] = 0.1
        with pytest.raises(ValueError, match="symmetric"):
            gram_of("precomputed", K)


def test_rows_go_to_the_accelerator_once(accelerator, monkeypatch, rng):
    sent, pad = [], device._padded_parts
    monkeypatch.setattr(device, "_padded_parts", lambda rows: sent.append(1) or pad(rows))
    X = rng.normal(size=(2500, 3))
    with memory_budget(32):
        model = km.SVR().fit(X, X[:, 0])
        assert len(sent) == 1
        for shift in 0, 1, 2:
            X += shift  # the same array, with other values
            K = np.exp(-model.kernel_.gamma * cdist(X, model.support_vectors_, "sqeuclidean"))
            assert_allclose(model.predict(X), K @ model.dual_coef_[0] + model.intercept_, atol=1e-9)
    assert len(sent) == 5  # and the support vectors, and each batch of queries


def test_truth_values_add_as_in_jax():
    kernel = Formula(lambda _, x: ((x > 1) + (x > 2)) * x)
    with jax.numpy_dtype_promotion("standard"):
        assert_array_equal(kernel([[1.0]], [[0.5], [1.5], [3]]), [[0, 1.5, 3]])
