"""Vertical federated ridge and logistic regression on Paillier-built coresets."""

import importlib
from typing import TYPE_CHECKING, Any

from secure_vfl.errors import (
    CapacityError,
    DataError,
    ProtocolError,
    SecureVflError,
    SettingsError,
)

if TYPE_CHECKING:
    from secure_vfl.api.coreset import build_coreset
    from secure_vfl.api.estimators import VerticalLogisticRegression, VerticalRidge
    from secure_vfl.api.horizontal import train_horizontal
    from secure_vfl.coresets.pruning import class_centres, distance_contrast, double_prune

__all__ = [
    "CapacityError",
    "DataError",
    "ProtocolError",
    "SecureVflError",
    "SettingsError",
    "VerticalLogisticRegression",
    "VerticalRidge",
    "build_coreset",
    "class_centres",
    "distance_contrast",
    "double_prune",
    "train_horizontal",
]

# Imported on first use: scikit-learn takes a second to load, and workers never need it.
_HOMES = {
    "VerticalLogisticRegression": "api.estimators",
    "VerticalRidge": "api.estimators",
    "build_coreset": "api.coreset",
    "class_centres": "coresets.pruning",
    "distance_contrast": "coresets.pruning",
    "double_prune": "coresets.pruning",
    "train_horizontal": "api.horizontal",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
