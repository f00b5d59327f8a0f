import numpy as np
import pytest
from libsvm import svmutil
from libsvm.svm import gen_svm_nodearray, libsvm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import kernelmethods as km
from kernelmethods.svm import svm

X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize("kind", range(5))
def test_defaults_and_votes_are_libsvms(kind, rng):
    queries = X + rng.normal(size=X.shape)
    theirs = svmutil.svm_train(Y.tolist(), X.tolist(), f"-q -s {kind} -e 1e-8")
    # svmutil.svm_predict overruns a buffer for nu-SVC with more than two classes.
    expected = [libsvm.svm_predict(theirs, gen_svm_nodearray(row)[0]) for row in queries.tolist()]
    assert_allclose(svm(X, Y, [kind, 2, 3, 100, 1e-8], queries), expected, atol=1e-4)


def test_every_position_reaches_the_estimator():
    param = [1, 1, 2.0, 50, 1e-4, 7, 0.3, 1.5, 0.2, 0.4, {0: 2}, 0, 1]
    expected = km.NuSVC(
        "poly", degree=2, cache_size=50, tol=1e-4, gamma=0.3, coef0=1.5, nu=0.2,
        class_weight={0: 2}, shrinking=False, probability=True, break_ties=False,
    )  # fmt: skip
    assert svm(X, Y, param).estimator.get_params() == expected.get_params()
    regressor = svm(X, Y, np.array([3, *param[1:10], 0, 1, 1])).estimator
    assert (regressor.C, regressor.epsilon) == (7, 0.4)


def test_the_model_reads_as_a_sequence():
    model = svm(X[50:], Y[50:], [])
    coefficients, labels, classes, count, counts, rho, vectors, param = model
    assert (labels.tolist(), classes, count, len(param)) == ([1, 2], 2, counts.sum(), 13)
    assert (len(model), model[-1], model[3]) == (8, param, len(vectors))
    decisions = km.RBF(1 / 4)(X, vectors) @ coefficients[0] - rho
    assert_array_equal(svm(model, X), labels[(decisions > 0).astype(int)])


@pytest.mark.parametrize(
    ("param", "message"),
    [
        ([5], "type must be one of 0, 1, 2, 3, 4"),
        ([0, 4], "kernel must be one of"),
        ([0] * 14, "at most 13"),
        ("-s 0", "at most 13"),
        ([0, 2, 3, 100, 0.001, 1, 0, 0, 0.5, 0.1, 2], "position 11"),
        ([0, 2, 3, 100, 0.001, -1], "C must be"),
    ],
)
def test_bad_param_is_named(param, message):
    with pytest.raises(ValueError, match=message):
        svm(X, Y, param)
