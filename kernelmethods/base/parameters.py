"""Estimators whose parameters are declared and described once."""

import dataclasses
import inspect
from typing import TypeVar, dataclass_transform

Estimator = TypeVar("Estimator")
_HEADING = "Parameters\n----------\n"


@dataclass_transform(eq_default=False)
def parameters(cls: type[Estimator]) -> type[Estimator]:
    """Makes `__init__` from the fields.

    The class's docstring, which ends with its own parameters, gains those of its bases.
    """
    docs = (
        inspect.cleandoc(base.__doc__ or "")
        for base in cls.__mro__[1:]
        if base.__module__.startswith("kernelmethods.")
    )
    described = next((doc.partition(_HEADING)[2] for doc in docs if _HEADING in doc), "")
    cls.__doc__ = f"{inspect.cleandoc(cls.__doc__ or '')}\n{described}"
    return dataclasses.dataclass(eq=False, repr=False)(cls)
