"""Support vector machines."""

from kernelmethods.svm.models import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from kernelmethods.svm.positional import svm

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "svm"]
