import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import kernelmethods as km

X, Y = load_wine(return_X_y=True)


def test_posteriors_follow_bayes_rule_and_decisions_the_loss():
    loss, priors = np.array([[0, 1, 1], [50, 0, 1], [1, 1, 0]]), np.array([0.2, 0.3, 0.5])
    model = km.KernelDiscriminant(priors=priors, loss=loss).fit(X[:, :2], Y)
    joint = priors * np.transpose(
        [km.KDE("likelihood").fit(X[c == Y, :2]).pdf(X[:, :2]) for c in range(3)]
    )
    assert_allclose(model.predict_proba(X[:, :2]), joint / joint.sum(axis=1, keepdims=True), 1e-7)
    assert_array_equal(model.predict(X[:, :2]), (joint @ loss).argmin(axis=1))


@pytest.mark.parametrize("bandwidth", ["likelihood", "scott", 0.5])
@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_fast_leave_one_out_equals_refits_on_awkward_data(bandwidth, kernel):
    from kernelmethods.base.sharing import EachRowOut, Task

    y = np.r_[Y[::6], 3, 3, 4]
    lone = np.arange(len(y)) == 5
    rows = np.c_[X[np.r_[:178:6, 1, 2, 3], :2], np.full(len(y), 7.0), y == 1, lone]
    model = km.KernelDiscriminant(bandwidth, kernel=kernel)
    for data in rows, rows[:, :2]:
        task = Task(data, y, None, None, EachRowOut(np.arange(len(y))), ("predict_proba",))
        fast = next(model.held_out(task, [model], range(len(y))))
        refits = [
            model.fit(np.delete(data, i, 0), np.delete(y, i)).predict_proba(data[[i]])[0]
            for i in fast.folds
        ]
        assert_allclose(fast.result[0], refits, atol=1e-6)
        found = km.cross_validate(model, data, y, cv="loo").predictions
        assert_array_equal(found, cross_val_predict(model, data, y, cv=LeaveOneOut()))


def test_a_constant_column_changes_nothing():
    wider = np.c_[X, np.full(178, 0.1)]
    plain, padded = (
        km.KernelDiscriminant().fit(data, Y).predict_proba(data) for data in (X, wider)
    )
    assert_allclose(padded, plain)
