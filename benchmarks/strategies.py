"""How close each strategy comes to the best cross-validated error, in 40 evaluations."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import loguniform

from benchmarks import datasets
from benchmarks.measure import heading, row

SETS = (
    "sonar",
    "heart_scale",
    "vehicle",
    "biodeg",
    "svmguide1",
    "satimage",
    "spam",
    "ijcnn1",
    "concrete",
    "kin8nm",
)
ROWS, BUDGET, SEEDS = 300, 40, 5
FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "strategies.svg"
SPACE = [
    {"kernel": ["linear"], "C": loguniform(2**-10, 2**5)},
    {"kernel": ["poly"], "C": loguniform(2**-5, 2**10), "gamma": loguniform(2**-12, 1),
     "degree": [2, 3], "coef0": [1.0]},
    {"kernel": ["rbf"], "C": loguniform(2**-5, 2**15), "gamma": loguniform(2**-15, 2**3)},
]  # fmt: skip


def _tpe(model: Any, X: Any, y: Any, folds: Any, seed: int) -> list[float]:
    import optuna

    import kernelmethods as km

    def objective(trial: Any) -> float:
        at = trial.suggest_categorical("kernel", range(len(SPACE)))
        params = {
            name: trial.suggest_categorical(f"{name} {at}", values)
            if isinstance(values, list)
            else trial.suggest_float(f"{name} {at}", *values.support(), log=True)
            for name, values in SPACE[at].items()
        }
        return km.cross_validate(type(model)(**params), X, y, cv=folds).score

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=BUDGET)
    return [trial.value for trial in study.trials]


def curves(name: str) -> dict[str, np.ndarray]:
    """For each strategy, (seeds, evaluations): how far its best so far is from the best of all."""
    from sklearn.model_selection import KFold

    import kernelmethods as km

    X, y, _ = datasets.load(name)
    rows = np.random.default_rng(0).permutation(len(y))[:ROWS]
    X, y, folds = X[rows], y[rows], KFold(5)
    model = km.SVR() if name in datasets.REGRESSION else km.SVC()
    scores = {"Optuna TPE": [_tpe(model, X, y, folds, seed) for seed in range(SEEDS)]}
    for search in km.RandomSearch, km.GeneticSearch, km.AnnealingSearch:
        runs = (search(model, SPACE, budget=BUDGET, cv=folds, random_state=s) for s in range(SEEDS))
        scores[search.__name__] = [run.fit(X, y).cv_results_["mean_test_score"] for run in runs]
    best = np.nanmax(list(scores.values()))
    return {key: best - np.fmax.accumulate(found, axis=1) for key, found in scores.items()}


def _draw(gaps: dict[str, np.ndarray]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.6), layout="constrained")
    ax = figure.add_subplot(
        xlabel="Evaluations", ylabel="CV error above the best found", yscale="log"
    )
    colours, styles = ("#000000", "#999999", "#0072B2", "#D55E00"), ("--", ":", "-", "-.")
    for (name, gap), colour, style in zip(gaps.items(), colours, styles, strict=True):
        ax.plot(np.arange(1, BUDGET + 1), gap.mean(axis=(0, 1)), style, color=colour, label=name)
    ax.legend(frameon=False)
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE, metadata={"Date": None})


def strategies(options: Any) -> None:
    """Search strategies

    The kernel (linear, polynomial or RBF) and its parameters are searched on 300 rows of ten sets,
    with five seeds. The figures are the mean distance from the best 5-fold score that any run
    found.

    ![Distance from the best score against evaluations](figures/strategies.svg)
    """
    by_set = [curves(name) for name in SETS]
    gaps = {key: np.array([found[key] for found in by_set]) for key in by_set[0]}
    heading("Strategy", "After 10", "After 20", f"After {BUDGET}", "Standard error")
    for name, gap in gaps.items():
        error = np.sqrt(gap[..., -1].var(axis=1, ddof=1).mean() / gap[..., -1].size)
        row(name, *(f"{gap[..., at - 1].mean():.4f}" for at in (10, 20, BUDGET)), f"{error:.4f}")
    _draw(gaps)
