"""Naive recomputations that the SVM tests share."""

import numpy as np
from scipy import sparse

import kernelmethods as km


def column(*values):
    return np.array(values, float)[:, None]


def violation(model, X, y, weights=None):
    """The largest breach of the optimality conditions, from the public attributes alone."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    coef = np.zeros(X.shape[0])
    coef[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    f = model.kernel_(X) @ coef + model.intercept_[0]
    if isinstance(model, km.OneClassSVM):
        np.testing.assert_allclose(coef.sum(), model.nu * weights.sum(), rtol=1e-9)
        return _breach(coef, weights, f)
    assert abs(coef.sum()) <= 1e-9 * abs(coef).sum()
    if isinstance(model, km.SVC | km.NuSVC):
        signs = np.where(y == model.classes_[1], 1, -1)
        C = model.C if isinstance(model, km.SVC) else abs(coef).sum() / (model.nu * weights.sum())
        return _breach(signs * coef, C * weights, signs * f - 1)
    bounds, residual = model.C * weights, y - f
    if isinstance(model, km.SVR):
        tubes = [model.epsilon]
    else:  # some tube must do, and one that does ends at a residual
        assert abs(coef).sum() <= model.nu * bounds.sum() * (1 + 1e-9)
        tubes = [0, *abs(residual)]
    return min(
        max(_breach(np.maximum(s * coef, 0), bounds, tube - s * residual) for s in (1, -1))
        for tube in tubes
    )


def _breach(alpha, bound, slack):
    """Slack may be positive only at alpha 0, and negative only at the bound."""
    assert (alpha >= 0).all()
    assert (alpha <= bound * (1 + 1e-9)).all()
    return max(slack[alpha > 0].max(initial=0), (-slack)[alpha < bound * (1 - 1e-9)].max(initial=0))
