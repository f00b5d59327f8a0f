"""Fast, exact kernel methods, and the choice of their parameters."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_EXPORTS = {
    "kernels": (
        "Kernel", "Linear", "Polynomial", "RBF", "Sigmoid", "Laplacian", "Matern",
        "RationalQuadratic", "Periodic", "Tanimoto",
    ),
    "svm": ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"),
    "regnet": ("RegularizationNetwork", "RegularizationNetworkClassifier"),
    "inverse": ("invert",),
    "kde": ("KDE", "select_bandwidth"),
    "discriminant": ("KernelDiscriminant",),
    "bootstrap": ("smoothed_bootstrap", "bootstrap_sensitivity"),
    "modes": ("critical_bandwidth", "silverman_test"),
    "storage": ("save", "load"),
    "readers": ("read_table", "read_libsvm", "write_libsvm"),
    "selection": (
        "cross_validate", "permutation_test", "GridSearch", "RandomSearch", "GeneticSearch",
        "AnnealingSearch", "GradientSearch", "ForwardSelection", "tune",
    ),
}  # fmt: skip
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from kernelmethods.bootstrap import *  # noqa: F403
    from kernelmethods.discriminant import *  # noqa: F403
    from kernelmethods.inverse import *  # noqa: F403
    from kernelmethods.kde import *  # noqa: F403
    from kernelmethods.kernels import *  # noqa: F403
    from kernelmethods.modes import *  # noqa: F403
    from kernelmethods.readers import *  # noqa: F403
    from kernelmethods.regnet import *  # noqa: F403
    from kernelmethods.selection import *  # noqa: F403
    from kernelmethods.storage import *  # noqa: F403
    from kernelmethods.svm import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `import kernelmethods` costs nothing."""
    if name in _HOMES:
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    if name in (*_EXPORTS, "gram", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
