"""Which rows and folds `tune` spends on choosing, and which on an unbiased estimate."""

import numpy as np

from kernelmethods.base.sharing import EachRowOut, Fold, Task
from kernelmethods.base.types import Indices
from kernelmethods.selection.folds import Split

MOST_NESTED_ROWS = 2500  # with more, one fold is test set enough
_OUTER_FOLDS = 5
_FIRST_ROWS = {True: 2500, False: 1250}  # for classes, and for quantities
_GROWTH = 6
_ENOUGH_TEST_ROWS = 3000
_LEAST_OF_A_CLASS = 10


def outer_folds(split: Split, rows: int) -> list[Fold]:
    """Up to five of the folds. Small ones, as in leave-one-out, are joined first."""
    folds = joined(split, _OUTER_FOLDS) if split.pooled else split.folds[-_OUTER_FOLDS:]
    return [fold for fold in folds if len(inside(split, fold, rows).folds)]


def joined(split: Split, most: int) -> list[Fold]:
    count, tested = min(most, len(split.folds)), _tests(split)
    order, used = np.random.default_rng(0).permutation(len(tested)), np.concatenate(tested)
    tests = [np.concatenate([tested[at] for at in order[k::count]]) for k in range(count)]
    return [Fold(np.setdiff1d(used, test), test) for test in tests]


def _tests(split: Split) -> list[Indices]:
    if isinstance(split.folds, EachRowOut):
        return list(split.folds.rows[:, None])
    return [fold.test for fold in split.folds]


def inside(split: Split, fold: Fold, rows: int) -> Split:
    """The other folds, on this one's training rows. That keeps groups and time order."""
    return split.within(np.bincount(fold.train, minlength=rows) > 0)


def rows_used(split: Split) -> Indices:
    if isinstance(split.folds, EachRowOut):
        return split.folds.rows
    return np.unique(np.concatenate([rows for fold in split.folds for rows in fold]))


def rungs(split: Split, task: Task, classes: bool, seed: int) -> list[Split]:
    """The folds on ever more of the rows, ending with all of them."""
    used, size, found = rows_used(split), _FIRST_ROWS[classes], list[Split]()
    if len(used) <= 1.3 * size:
        return [split]
    turn = np.full(len(task.y), np.inf)  # a row takes part once the sample is larger than this
    order = np.random.default_rng(seed).permutation(used)
    turn[order] = np.arange(len(order))
    for label in np.unique(task.y) if classes else ():
        turn[order[task.y[order] == label][:_LEAST_OF_A_CLASS]] = 0
    while 2 * size < len(used) or not found:
        found.append(split.within(turn < size))
        size *= _GROWTH
    return [rung for rung in (found[0], *map(_fewer, [*found[1:], split])) if len(rung.folds)]


def _fewer(split: Split) -> Split:
    """The last folds, as many as it takes to tell candidates apart."""
    if split.pooled:
        return split
    tested = np.cumsum([len(fold.test) for fold in split.folds[::-1]])
    return split._replace(folds=split.folds[-int(tested.searchsorted(_ENOUGH_TEST_ROWS)) - 1 :])
