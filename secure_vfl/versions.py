"""The software that a result came from."""

import platform
from importlib.metadata import version

PACKAGES = "secure-vfl", "numpy", "gmpy2", "phe", "cryptography"


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
