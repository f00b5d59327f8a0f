import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise

import kernelmethods as km
from kernelmethods.kernel_checks import check_kernel
from kernelmethods.kernels import InnerProduct, SquaredDistance

WIDTHS = np.array([0.5, 0.0, 2.0])


class Cauchy(km.Kernel):
    gamma: float = 1.0
    quantity = SquaredDistance()

    def profile(self, squared_distance):
        return 1 / (1 + self.gamma * squared_distance)


def periodic(X, Y, gamma, period):
    return np.exp(-gamma * (np.sin(np.pi * (X[:, None] - Y) / period) ** 2).sum(axis=2))


def tanimoto(X, Y):
    union = (X**2).sum(axis=1)[:, None] + (Y**2).sum(axis=1) - X @ Y.T
    return np.divide(X @ Y.T, union, out=np.ones_like(union), where=union > 0)


REFERENCES = {
    km.Linear(): pairwise.linear_kernel,
    km.Linear(2): lambda X, Y: X @ Y.T + 2,
    km.Polynomial(3, 0.4, 1): lambda X, Y: pairwise.polynomial_kernel(X, Y, 3, 0.4, 1),
    km.Polynomial(0): lambda X, Y: np.ones((len(X), len(Y))),
    km.RBF(0.3): lambda X, Y: pairwise.rbf_kernel(X, Y, 0.3),
    km.RBF(0): lambda X, Y: np.ones((len(X), len(Y))),
    km.RBF(WIDTHS): lambda X, Y: np.exp(-cdist(X, Y, "sqeuclidean", w=WIDTHS)),
    km.Sigmoid(0.3, -0.2): lambda X, Y: pairwise.sigmoid_kernel(X, Y, 0.3, -0.2),
    km.Laplacian(0.3): lambda X, Y: pairwise.laplacian_kernel(X, Y, 0.3),
    km.Laplacian(WIDTHS): lambda X, Y: np.exp(-cdist(X, Y, "cityblock", w=WIDTHS)),
    **{km.Matern(1 / 8, nu): gp.Matern(2.0, nu=nu) for nu in (0.5, 1.5, 2.5, 4.5, np.inf)},
    km.RationalQuadratic(1 / 8, 0.7): gp.RationalQuadratic(2.0, 0.7),
    km.Periodic(0.6, 1.7): lambda X, Y: periodic(X, Y, 0.6, 1.7),
    km.Periodic(0.6, WIDTHS + 1): lambda X, Y: periodic(X, Y, 0.6, WIDTHS + 1),
    km.Tanimoto(): tanimoto,
    Cauchy(2): lambda X, Y: 1 / (1 + 2 * cdist(X, Y, "sqeuclidean")),
    km.RBF().on([2, 0]) * km.Laplacian().on(1) + 0.5 * km.Linear().on(-1).on([0, 2]): lambda X, Y: (
        pairwise.rbf_kernel(X[:, ::2], Y[:, ::2], 1) * np.exp(-abs(X[:, [1]] - Y[:, 1]))
        + 0.5 * X[:, [2]] * Y[:, 2]
    ),
}


@pytest.mark.parametrize("kernel", REFERENCES, ids=repr)
@pytest.mark.parametrize("layouts", ["dd", "ss", "ds", "sd"])
def test_values_match_other_implementations(kernel, layouts, rng):
    X, Y = (rng.normal(size=(n, 3)) * (rng.random((n, 3)) < [0.9, 0.5, 0.04]) for n in (35, 530))
    given = [
        sparse.csr_matrix(A) if kind == "s" else A for A, kind in zip((X, Y), layouts, strict=True)
    ]
    K = kernel(*given)
    assert (type(K), K.dtype) == (np.ndarray, np.float64)
    assert_allclose(K, REFERENCES[kernel](X, Y), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("kernel", REFERENCES, ids=repr)
def test_contract(kernel):
    check_kernel(kernel, positive_semidefinite=not isinstance(kernel, km.Sigmoid))


def test_the_contract_check_catches_faults():
    class Growing(Cauchy):
        def profile(self, squared_distance):
            return 1 + squared_distance

    class Steep(Cauchy):
        def profile(self, squared_distance):
            return jnp.exp(-jnp.sqrt(self.gamma * squared_distance))

    with pytest.raises(AssertionError, match="positive semidefinite"):
        check_kernel(Growing())
    with pytest.raises(AssertionError, match="gradients must be finite"):
        check_kernel(Steep())


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", [km.RBF(1), km.Laplacian(1), km.Periodic(2, 4)], ids=repr)
def test_far_apart_clusters_do_not_cancel(kernel, layout):
    K = kernel(layout(np.array([[1e9], [1e9 + 1], [0], [1], [-1e12], [1 - 1e12]])))
    assert_allclose(K[[0, 2, 4], [1, 3, 5]], np.exp(-1), rtol=1e-14)


def test_widths_for_each_feature_do_not_round_an_offset():
    assert_allclose(km.RBF([0.3])([[1e9]], [[1e9 + 1]]), np.exp(-0.3), rtol=1e-14)


def test_matern_gradient_is_zero_at_coincident_points():
    x = jnp.ones((1, 2))
    assert (jax.grad(lambda x0: km.Matern(nu=1.5)(x0, x)[0, 0])(x) == 0).all()


def test_gradients_match_finite_differences(rng):
    X, kernel = rng.normal(size=(6, 3)), km.Matern(WIDTHS + 0.1) + 0.5 * km.Periodic(0.4, 2)
    with jax.enable_x64(True):
        gradient = jax.grad(lambda k: k(X).sum())(kernel)
    for name, step in [("k1__gamma", np.array([0, 1e-6, 0])), ("k2__kernel__period", 1e-6)]:
        value = kernel.get_params()[name]
        up, down = (kernel.replace(**{name: value + s * step})(X).sum() for s in (1, -1))
        assert_allclose(
            np.sum(np.asarray(gradient.get_params()[name]) * step), (up - down) / 2, 1e-6
        )


def test_traced_kernels_follow_the_callers_precision(rng):
    X, gammas = rng.normal(size=(4, 2)), jnp.array([0.1, 1.0])
    found = jax.jit(jax.vmap(lambda gamma: km.RBF(gamma)(X)))(gammas)
    assert found.dtype == jnp.float32
    assert_allclose(found[1], km.RBF(1)(X), rtol=1e-5)
    assert not jax.config.jax_enable_x64


def test_new_parameters_do_not_compile_under_jit(compilations):
    gram, X = jax.jit(lambda k, X: k(X)), jnp.ones((3, 2))
    gram(km.RBF(1) + 2 * km.Linear(), X)
    with compilations() as found:
        gram(km.RBF(0.2) + 0.1 * km.Linear(1), X)
    assert found == []


def test_repr_reads_as_code():
    kernel = (km.RBF([0.1, 2]) + 0.5 * km.Linear()).on([0, 3]) * (2 * km.Polynomial(2))
    text = "(RBF(gamma=[0.1, 2]) + 0.5 * Linear(coef0=0)).on([0, 3]) * "
    assert repr(kernel) == text + "(2 * Polynomial(degree=2, gamma=1, coef0=0))"
    assert eval(repr(kernel), {name: getattr(km, name) for name in km.__all__}) == kernel
    assert pickle.loads(pickle.dumps(kernel)) == kernel
    assert sum([km.RBF(), np.float64(2) * km.Linear()]) == km.RBF() + km.Linear() * 2


def test_kernels_are_immutable_and_tunable():
    widths = np.ones(2)
    kernel = km.RBF(widths)
    widths[0] = 5
    model = km.SVC(kernel + km.Linear())
    tuned = clone(model).set_params(kernel__k1__gamma=3, C=2)
    assert model.kernel.k1 == km.RBF([1, 1])
    assert (tuned.get_params()["kernel__k1__gamma"], tuned.C) == (3, 2)
    assert km.SVC().set_params(kernel__gamma=2, kernel=km.RBF()).kernel == km.RBF(2)
    with pytest.raises(AttributeError):
        kernel.gamma = 2


def test_a_users_kernel_can_take_several_quantities(rng):
    class Mixed(km.Kernel):
        def quantities(self):
            return InnerProduct(), SquaredDistance()

        def profile(self, product, squared_distance):
            return product * jnp.exp(-squared_distance)

    X = rng.normal(size=(5, 2))
    assert_allclose(Mixed()(X), (km.Linear() * km.RBF())(X))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: km.RBF(-1), "gamma must be .* at least 0; got gamma=-1"),
        (lambda: km.RBF(np.nan), "finite"),
        (lambda: km.RBF("scale"), "must be a number"),
        (lambda: km.RBF([1, 2])(np.ones((2, 3))), "each of the 3 features"),
        (lambda: km.Polynomial(2.5), "whole number"),
        (lambda: km.Polynomial(gamma=[1, 2]), "one number"),
        (lambda: km.Matern(nu=2), "one of 0.5, 1.5"),
        (lambda: km.Periodic(period=0), "above 0"),
        (lambda: -1 * km.RBF(), "weight must be"),
        (lambda: km.RBF().on([3])(np.ones((2, 3))), "columns 0 to 2"),
        (lambda: km.RBF().on(["a"]), "positions"),
        (lambda: km.RBF()(np.ones((2, 3)), np.ones((2, 2))), "same features"),
        (lambda: km.RBF()([[np.nan]]), "NaN"),
        (lambda: km.RBF().replace(width=1), "Its parameters: gamma"),
        (lambda: km.SVC().set_params(kernel__gamma=1), "needs a Kernel"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_matrix_beyond_memory_is_refused():
    with pytest.raises(MemoryError, match="3,000,000 x 3,000,000"):
        km.RBF()(np.zeros((3_000_000, 1)))
