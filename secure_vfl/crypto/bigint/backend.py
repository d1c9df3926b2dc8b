"""Chooses the arithmetic back end at run time."""

import importlib
import os
from functools import cache, lru_cache
from types import ModuleType

from secure_vfl.crypto.bigint.gmp_ring import GmpRing, GmpSquareRing
from secure_vfl.crypto.bigint.ifma_ring import IfmaRing, fits_kernel
from secure_vfl.crypto.bigint.ring import Modulus, Ring
from secure_vfl.errors import SettingsError

VARIABLE = "SECURE_VFL_ARITHMETIC"


@cache
def _choice() -> tuple[ModuleType | None, str]:
    wanted = os.environ.get(VARIABLE, "")
    if wanted == "gmpy2":
        return None, f"gmpy2 (set by {VARIABLE})"
    if wanted:
        raise SettingsError(f"{VARIABLE} has an unknown value", "set it to gmpy2, or unset it")
    try:
        module = importlib.import_module("secure_vfl.crypto.bigint._kernel")
    except ImportError:
        return None, "gmpy2 (the C kernel was not built)"
    if not module.has_ifma():
        return None, "gmpy2 (this CPU lacks AVX-512 IFMA)"
    return module, "AVX-512 IFMA kernel"


def kernel() -> ModuleType | None:
    return _choice()[0]


def describe_backend() -> str:
    return _choice()[1]


@lru_cache(maxsize=16)
def ring_for(modulus: Modulus) -> Ring:
    module = kernel()
    if module and fits_kernel(modulus):
        return IfmaRing(modulus, module)
    return GmpSquareRing(modulus) if modulus.squared else GmpRing(modulus)
