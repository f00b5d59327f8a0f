"""CONTIN's test set 1: molecular weights from light scattering (Provencher 1982)"""

import numpy as np

import kernelmethods as km
from kernelmethods import plot
from paper_repro.data import fetch

TIMES = 1e-6 * np.r_[5:86:5, 95:246:10, 265:326:20]
WEIGHTS = np.geomspace(500, 5e6, 31)
Q = 4 * np.pi * 1.43 * np.sin(np.pi / 6) / 488e-7
PER_ALPHA = 9.302e13  # the regulariser for his ALPHA of 1


def decay(t, M):
    return M * np.exp(-1.37e-4 * Q**2 * t / np.sqrt(M))


def run(out):
    lines = fetch("contin.in").read_text().splitlines()[22:29]
    y = np.sqrt([float(value) for line in lines for value in line[:60].split()])
    least, smooth, chosen = (
        km.invert(decay, y, points=TIMES, grid=WEIGHTS, baseline=True, regularizer=regularizer)
        for regularizer in (5.91e-10 * PER_ALPHA, 3e-6 * PER_ALPHA, "provencher")
    )
    out.published("ALPHA 5.91e-10: V0", 2.838e-4, least.residual_sum_of_squares, 1e-7)
    out.published("ALPHA 5.91e-10: N0", 3, least.degrees_of_freedom, 0.002)
    out.published("ALPHA 3e-6: V", 3.1596e-4, smooth.residual_sum_of_squares, 1e-7)
    out.published("ALPHA 3e-6: N", 3.175, smooth.degrees_of_freedom, 0.002)
    out.published("ALPHA 3e-6: PROB1", 0.704, smooth.prob1, 0.001)
    out.reference("ALPHA at PROB1 0.5", 2.004e-6, chosen.regularizer / PER_ALPHA, 2e-9)
    left, right = out.axes("solution", 1, 2)
    plot.inversion_solution(chosen, ax=left).set_xlabel("Molecular weight")
    plot.inversion_fit(chosen, 1e6 * TIMES, ax=right).set_xlabel("Delay (µs)")
