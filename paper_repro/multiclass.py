"""One against one for many classes (Hsu and Lin 2002)"""

from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import kernelmethods as km
from paper_repro.data import r_object


def run(out):
    dna, satellite = r_object("DNA.rda"), r_object("Satellite.rda")
    plain_vote = {"break_ties": False}
    cases = [
        ("dna", dna, 2000, km.SVC(C=8, gamma=2**-6, **plain_vote), 95.447),
        (
            "satimage",
            satellite,
            4435,
            make_pipeline(MinMaxScaler((-1, 1)), km.SVC(C=16, gamma=1, **plain_vote)),
            91.3,
        ),
    ]
    for ax, (name, table, rows, model, target) in zip(
        out.axes("confusion", 1, 2), cases, strict=True
    ):
        X, labels = table.iloc[:, :-1].astype(float).to_numpy(), table.iloc[:, -1].cat
        y = labels.codes.to_numpy()
        predicted = model.fit(X[:rows], y[:rows]).predict(X[rows:])
        out.reference(
            f"{name}: test accuracy %", target, 100 * (predicted == y[rows:]).mean(), 0.001
        )
        ConfusionMatrixDisplay.from_predictions(
            y[rows:], predicted, display_labels=labels.categories, cmap="Blues", colorbar=False,
            xticks_rotation="vertical", ax=ax,
        )  # fmt: skip
        ax.set_title(name)
