"""A time series by the positional svm() (esProc SPL)"""

import numpy as np

from kernelmethods.plot import COLOURS
from kernelmethods.svm import svm

SERIES = (
    17.6, 17.7, 17.7, 17.7, 17.8, 17.8, 17.9, 18, 18.1, 18.2, 18.4, 18.6, 18.7, 18.9, 19.1, 19.3,
    19.6, 19.9, 20.2, 20.6, 21, 21.5,
)  # fmt: skip
PARAM = (3, 0, 3, 100, 0.00001, 1, 0.25, 0, 0.5, 0.1, 1, 1, 1)
REFERENCE = (19.5605, 19.8535, 20.1814, 20.5372, 20.9558, 21.4093, 21.9326)


def run(out):
    windows = np.lib.stride_tricks.sliding_window_view(SERIES, 4)
    predicted = svm(windows[:12], SERIES[4:16], PARAM, windows[12:])
    for step, (target, ours) in enumerate(zip(REFERENCE, predicted, strict=True), 17):
        out.reference(f"value {step}", target, ours, 0.001)
    ax = out.axes("forecast")
    ax.plot(range(1, 23), SERIES, "o-", color=COLOURS[0], label="series")
    ax.plot(range(17, 24), predicted, "s", color=COLOURS[1], label="predicted from the four before")
    ax.set(xlabel="Step", ylabel="Value")
    ax.legend()
