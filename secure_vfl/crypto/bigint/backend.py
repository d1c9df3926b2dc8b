"""Chooses the arithmetic back end at run time."""

import importlib
import os
from functools import cache, lru_cache
from types import ModuleType

from secure_vfl.crypto.bigint.gmp_ring import GmpRing, GmpSquareRing
from secure_vfl.crypto.bigint.kernel_ring import KernelRing, fits_kernel
from secure_vfl.crypto.bigint.ring import Modulus, Ring
from secure_vfl.errors import SettingsError

VARIABLE = "SECURE_VFL_ARITHMETIC"
# The fastest first.
KERNELS = {"ifma": "AVX-512 IFMA kernel", "avx512": "AVX-512 kernel", "avx2": "AVX2 kernel"}


def load_kernel(name: str) -> ModuleType | None:
    """None unless it was built and this processor can run it."""
    try:
        module = importlib.import_module(f"secure_vfl.crypto.bigint._{name}")
    except ImportError:
        return None
    return module if module.runs_here() else None


@cache
def _choice() -> tuple[ModuleType | None, str]:
    wanted = os.environ.get(VARIABLE, "")
    for name, title in KERNELS.items():
        if wanted in ("", name) and (module := load_kernel(name)):
            return module, title
    if wanted not in ("", "gmpy2"):
        raise SettingsError(f"{VARIABLE} names no kernel that runs here", "set gmpy2, or unset it")
    return None, f"gmpy2 (set by {VARIABLE})" if wanted else "gmpy2 (no C kernel runs here)"


def kernel() -> ModuleType | None:
    return _choice()[0]


def describe_backend() -> str:
    return _choice()[1]


@lru_cache(maxsize=16)
def ring_for(modulus: Modulus) -> Ring:
    module = kernel()
    if module and fits_kernel(modulus):
        return KernelRing(modulus, module)
    return GmpSquareRing(modulus) if modulus.squared else GmpRing(modulus)
