"""What the sharing of work is alike in for every kernel machine: its kernel on each fold."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.classes import Targets
from kernelmethods.base.encoding import identity
from kernelmethods.base.sharing import EachRowOut, Outcome, Task, refits, variant_of
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import check_weights, row_count
from kernelmethods.gram import Gram, KernelGram, gram_of
from kernelmethods.kernel_choice import DEFAULTS, NAMED, FittedKernel, is_precomputed, reads_gamma
from kernelmethods.kernels import Kernel
from kernelmethods.stored_gram import ProfiledGram, plain_quantity, quantity_matrix

_WORTH_STORING = 64  # the cost of a kernel value above which looking its distance up is cheaper


class Family(NamedTuple):
    """Valid models with one kernel, which differ only in what a solver can vary cheaply."""

    task: Task
    models: list[Any]
    X: Data  # checked
    targets: Targets
    weights: Floats  # of all the rows

    @property
    def first(self) -> Any:
        return self.models[0]

    def has_one_kernel(self) -> bool:
        """Whether it is the same on every fold."""
        gamma = self.first.gamma
        return not (reads_gamma(self.first.kernel) and isinstance(gamma, str) and gamma == "scale")

    def kernel(self, fold_weights: Floats) -> FittedKernel:
        return self.first._choose_kernel(self.X, fold_weights)

    def leaves_rows_out(self) -> bool:
        """Whether each fold is one and the same problem, less a row."""
        balanced = isinstance(getattr(self.first, "class_weight", None), str)
        return isinstance(self.task.folds, EachRowOut) and self.has_one_kernel() and not balanced

    def weights_of_all_folds(self) -> Floats:
        """In leave-one-out."""
        rows = self.task.test_rows(range(len(self.task.folds)))
        return self.weights * np.bincount(rows, minlength=len(self.weights))

    def gram(self, kernel: FittedKernel, X: Data) -> Gram:
        """X is `self.X`, or for a linear kernel that less a typical row."""
        gram, task, entries = gram_of(kernel, X), self.task, row_count(X) ** 2
        if type(gram) is not KernelGram or not task.can_keep(entries):
            return gram
        assert isinstance(kernel, Kernel)
        if task.many_targets and self.has_one_kernel():
            whole = functools.partial(_whole_matrix, kernel, X)
            return task.once(kernel, whole, lambda _: entries)
        reused = task.many_kernels or task.many_targets or not self.has_one_kernel()
        if reused and gram.entry_cost >= _WORTH_STORING and (kind := plain_quantity(kernel)):
            stored = task.once(
                (kind.__module__, kind.__qualname__), lambda: quantity_matrix(kind, X), np.size
            )
            return ProfiledGram(gram, stored)
        return gram

    def answer(self, position: int, folds: Any, blocks: list[Floats] | Exception) -> Outcome:
        """From the function's values (outputs, rows) on blocks of those folds' test rows."""
        if isinstance(blocks, Exception):
            return Outcome(position, folds, blocks.with_traceback(None))
        responses = self.models[position]._respond(self.task, self.targets, blocks)
        return Outcome(position, folds, responses)


def kernel_key(model: Any, set_up: Sequence[str]) -> Hashable:
    """Equal for models with one kernel, and equal values of the parameters in `set_up`."""
    named = isinstance(model.kernel, str) and model.kernel in NAMED
    names = ("kernel", *(NAMED[model.kernel][1] if named else DEFAULTS), *set_up)
    return tuple(identity(getattr(model, name, None)) for name in names)


def held_out(
    task: Task,
    models: Sequence[Any],
    folds: range,
    solve: Callable[[Family, Indices], Iterator[Outcome]],
) -> Iterator[Outcome]:
    """`solve` gets the valid models, and the folds that have every class."""
    valid = []
    for position, model in enumerate(models):
        try:
            model._check_params()
            model._check_kernel_params()
            valid.append(position)
        except ValueError as error:
            yield Outcome(position, folds, error)
    if valid:
        for outcome in _of_valid(task, [models[position] for position in valid], folds, solve):
            yield outcome._replace(model=valid[outcome.model])


def _of_valid(task: Task, models: list[Any], folds: range, solve: Any) -> Iterator[Outcome]:
    first = variant_of(models[0], {})
    weights = check_weights(task.weights, row_count(task.X))
    check_rows = functools.partial(first._check_rows, task.X, fitting=True)
    X = task.once(("rows", is_precomputed(first.kernel)), check_rows, lambda X: X.size)
    family = Family(task, models, X, first._check_targets(task.y, weights), weights)
    chosen = np.asarray(folds)
    whole = _have_every_class(family, chosen)
    yield from refits(task, models, chosen[~whole])
    if whole.any():
        yield from solve(family, chosen[whole])


def _have_every_class(family: Family, folds: Indices) -> np.ndarray:
    task, _, _, targets, weights = family
    if not isinstance(task.folds, EachRowOut):
        return np.array([targets.all_present(task.training_weights(f, weights)) for f in folds])
    used, rows = family.weights_of_all_folds() > 0, task.test_rows(folds)
    codes = np.zeros(len(used), int) if targets.classes is None else targets.values
    others = np.bincount(codes, used)[codes[rows]] - used[rows]
    return np.asarray((others > 0) & targets.all_present(used.astype(float)))


def _whole_matrix(kernel: Kernel, X: Data) -> Gram:
    return gram_of("precomputed", kernel(X))
