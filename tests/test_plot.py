import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kernelmethods as km
from kernelmethods import plot

POINTS, CODES = make_moons(60, noise=0.2, random_state=0)
X, Y = pd.DataFrame(POINTS, columns=["$\\bad$", "<b>"]), np.array(["_a", "$x^$"])[CODES]


@pytest.fixture
def ax():
    axes = Figure().add_subplot()
    yield axes
    axes.figure.draw_without_rendering()  # text taken for mathematics would fail here
    assert axes.get_xlabel()
    assert axes.get_ylabel()


@pytest.fixture(scope="module")
def search():
    return km.GridSearch(make_pipeline(StandardScaler(), km.SVC())).fit(X, Y)


def test_regions_show_classes_and_support_vectors(ax, search):
    assert plot.decision_regions(search, X, Y, ax=ax) is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "$x^$",
        "_a",
        "support vector",
    ]
    assert_array_equal(
        ax.collections[-1].get_offsets(), POINTS[search.best_estimator_[-1].support_]
    )


def test_a_curve_has_its_band(ax):
    model = make_pipeline(StandardScaler(), km.RegularizationNetwork()).fit(X.iloc[:, :1], X["<b>"])
    x, y = plot.fitted_curve(model, X.iloc[:, :1], X["<b>"], 0.9, ax=ax).lines[0].get_data()
    assert_allclose(y, model.predict(pd.DataFrame({"$\\bad$": x})))
    assert ax.collections[-1].get_label() == "90% prediction interval"


def test_predicted_against_measured(ax):
    plot.predicted_against_measured(X["<b>"], X["<b>"] + 2, "mine", ax=ax)
    assert ax.collections[0].get_label() == "mine: RMSE 2"


def test_a_validation_curve_is_the_best_over_the_rest(ax, search):
    plot.validation_curve(search, "C", ax=ax)
    best = pd.DataFrame(search.cv_results_).groupby("param_svc__C").mean_test_score.max()
    assert_allclose(np.array(ax.lines[0].get_ydata(), float), best)
    assert ax.get_xscale() == "log"
    with pytest.raises(ValueError, match="svc__gamma"):
        plot.validation_curve(search)


@pytest.mark.parametrize("kind", [km.GridSearch, km.RandomSearch])
def test_a_heat_map_stars_the_winner(kind, ax):
    found = kind(km.SVC()).fit(X, Y)
    assert_allclose(
        plot.heat_map(found, ax=ax).lines[0].get_xydata()[0], list(found.best_params_.values())
    )


def test_progress_shows_errors_falling(ax):
    runs = [
        km.RandomSearch(km.SVR(), budget=9, scoring="neg_mean_squared_error", random_state=s)
        for s in (0, 1)
    ]
    curve = plot.search_progress([run.fit(X, CODES) for run in runs], ax=ax).lines[0].get_ydata()
    assert_allclose(curve[-1], -np.mean([run.best_score_ for run in runs]))


def test_a_selection_path_names_its_features(ax):
    plot.selection_path(km.ForwardSelection(km.SVC(), 2).fit(X, Y), ax=ax)
    assert {text.get_text() for text in ax.get_xticklabels()} == set(X)


@pytest.mark.parametrize("columns", [1, 2])
def test_densities(columns, ax):
    data = X.iloc[:, :columns]
    assert plot.density(km.KDE().fit(data), data, ax=ax).get_xlabel() == "$\\bad$"


def test_a_bootstrap_shows_its_interval(ax):
    result = km.smoothed_bootstrap(POINTS, "mean", 999, random_state=0)
    span = plot.bootstrap_distribution(result, component=1, ax=ax).patches[-1]
    assert_allclose(span.get_x(), result.confidence_interval().low[1])
    assert "<td" in result._repr_html_()


def test_sensitivity(ax):
    table = km.bootstrap_sensitivity(POINTS, "mean", [0.5, 0], n_resamples=99)
    assert list(plot.sensitivity(table, ax=ax).lines[0].get_xdata()) == [0, 0.5]


def test_an_inversion(ax):
    t = np.linspace(0, 3, 20)
    found = km.invert(
        lambda t, s: np.exp(-t * s), np.exp(-t), points=t, grid=np.geomspace(0.1, 10, 9)
    )
    assert plot.inversion_solution(found, ax=ax).get_xscale() == "log"
    assert_allclose(
        plot.inversion_fit(found, t, ax=Figure().add_subplot()).collections[0].get_offsets()[:, 1],
        np.exp(-t),
    )


def test_tables_for_notebooks_keep_text_as_text():
    search = km.GridSearch(km.SVC(), {"class_weight": [{"<i>": 2, "b": 1}]})
    assert "text/html" in search._repr_mimebundle_()
    shown = search.fit(X, np.array(["<i>", "b"])[CODES])._repr_mimebundle_()["text/html"]
    assert "&lt;i&gt;" in shown
    assert "<i>" not in shown
    assert "Expected accuracy" in km.tune(X, Y, cv=3)._repr_html_()
