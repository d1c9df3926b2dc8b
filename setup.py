"""Declares the optional C kernels. Everything else is in pyproject.toml."""

import sysconfig
from pathlib import Path

from setuptools import Extension, setup

FOLDER = Path("secure_vfl/crypto/bigint")
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")  # Free-threaded Python has none.

setup(
    ext_modules=[
        Extension(
            f"secure_vfl.crypto.bigint.{name}",
            sources=[f"{FOLDER.as_posix()}/{name}.c"],
            depends=sorted(header.as_posix() for header in FOLDER.glob("*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
            extra_compile_args=["-O2", "-fno-wrapv"],  # Python's -fwrapv slows the indexing.
            py_limited_api=STABLE_ABI,
            optional=True,  # Without a compiler or an x86 processor, gmpy2 does the arithmetic.
        )
        for name in ("_ifma", "_avx512", "_avx2")
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
