"""Everything that a model file may name. The names are part of the format, and never change."""

import functools
import importlib
from typing import Any

_CLASSES = {
    "kernelmethods.kernels": "Linear Polynomial RBF Sigmoid Laplacian Matern "
    "RationalQuadratic Periodic Tanimoto",
    "kernelmethods.kernel_algebra": "Sum Product Scaled OnColumns",
    "kernelmethods.expansion": "Expansion LinearExpansion",
    "kernelmethods.svm": "SVC NuSVC SVR NuSVR OneClassSVM",
    "kernelmethods.regnet": "RegularizationNetwork RegularizationNetworkClassifier",
    "kernelmethods.ridge.network": "Network",
    "kernelmethods.ridge.methods": "Settings",
    "kernelmethods.ridge.problem": "Fit",
    "kernelmethods.kde": "KDE",
    "kernelmethods.discriminant": "KernelDiscriminant",
    "kernelmethods.smoothing.density": "Density",
    "kernelmethods.smoothing.domain": "Domain",
    "kernelmethods.smoothing.sample": "Sample",
    "kernelmethods.selection": "GridSearch RandomSearch GeneticSearch AnnealingSearch "
    "GradientSearch ForwardSelection TunedModel LeastLoss",
    "kernelmethods.selection.calibration": "Calibration Witness",
    "kernelmethods.selection.tuning.report": "Report Line",
    "sklearn.pipeline": "Pipeline",
    "sklearn.compose": "ColumnTransformer TransformedTargetRegressor",
    "sklearn.preprocessing": "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer "
    "PowerTransformer QuantileTransformer PolynomialFeatures FunctionTransformer OneHotEncoder "
    "OrdinalEncoder",
    "sklearn.impute": "SimpleImputer MissingIndicator",
    "sklearn.decomposition": "PCA TruncatedSVD",
    "sklearn.feature_selection": "SelectKBest SelectPercentile VarianceThreshold",
    "sklearn.model_selection": "KFold StratifiedKFold GroupKFold StratifiedGroupKFold LeaveOneOut "
    "LeaveOneGroupOut RepeatedKFold RepeatedStratifiedKFold ShuffleSplit StratifiedShuffleSplit "
    "GroupShuffleSplit TimeSeriesSplit PredefinedSplit",
}  # fmt: skip
# These are stored as values, as in dtype=np.float64 or score_func=f_classif. Loading calls none.
_VALUES = {
    "builtins": "int float",
    "kernelmethods.selection.tuning.inputs": "as_labels",
    "numpy": "float64 float32 int64 log log1p log10 exp expm1 sqrt square",
    "sklearn.feature_selection": "f_classif f_regression chi2 mutual_info_classif "
    "mutual_info_regression",
}  # fmt: skip
_CLASS_HOMES, _VALUE_HOMES = (
    {name: module for module, names in table.items() for name in names.split()}
    for table in (_CLASSES, _VALUES)
)


def class_named(name: str) -> Any:
    return _find(_CLASS_HOMES[name], name)


def value_named(name: str) -> Any:
    return class_named(name) if name in _CLASS_HOMES else _find(_VALUE_HOMES[name], name)


def name_of(value: Any) -> str | None:
    """Of a listed class or function."""
    name = getattr(value, "__name__", None)
    listed = isinstance(name, str) and (name in _CLASS_HOMES or name in _VALUE_HOMES)
    return name if listed and value_named(str(name)) is value else None


@functools.cache
def _find(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)
