"""Vertical federated ridge and logistic regression on Paillier-built coresets."""

import importlib
from typing import TYPE_CHECKING, Any

from secure_vfl import migrations  # noqa: F401
from secure_vfl.errors import (
    CapacityError,
    DataError,
    PartnerError,
    ProtocolError,
    SecureVflError,
    SettingsError,
)

if TYPE_CHECKING:
    from secure_vfl.api.coreset import build_coreset
    from secure_vfl.api.estimators import (
        VerticalLogisticRegression,
        VerticalPoissonRegressor,
        VerticalRidge,
    )
    from secure_vfl.api.horizontal import train_horizontal
    from secure_vfl.api.inspection import inspect
    from secure_vfl.api.lab import audit, bench, plan
    from secure_vfl.api.model import load_model, promote, train
    from secure_vfl.api.service import serve
    from secure_vfl.horizontal.pruning import class_centres, distance_contrast, double_prune

__all__ = ["CapacityError", "DataError", "ProtocolError", "SecureVflError", "SettingsError"]
__all__ += ["VerticalLogisticRegression", "VerticalRidge", "build_coreset", "train_horizontal"]
__all__ += ["VerticalPoissonRegressor", "audit", "bench", "inspect", "load_model", "plan", "train"]
__all__ += ["class_centres", "distance_contrast", "double_prune", "promote", "serve"]
__all__ += ["PartnerError"]

# Imported on first use: scikit-learn takes a second to load, and workers never need it.
_HOMES = {
    "api.estimators": ("VerticalLogisticRegression", "VerticalPoissonRegressor", "VerticalRidge"),
    "api.coreset": ("build_coreset",),
    "api.inspection": ("inspect",),
    "api.lab": ("audit", "bench", "plan"),
    "api.model": ("load_model", "promote", "train"),
    "api.service": ("serve",),
    "api.horizontal": ("train_horizontal",),
    "horizontal.pruning": ("class_centres", "distance_contrast", "double_prune"),
}


def __getattr__(name: str) -> Any:
    for home in (home for home, names in _HOMES.items() if name in names):
        return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
