"""Declares the optional C kernels. Everything else is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup

FOLDER = Path("secure_vfl/crypto/bigint")

setup(
    ext_modules=[
        Extension(
            f"secure_vfl.crypto.bigint.{name}",
            sources=[f"{FOLDER.as_posix()}/{name}.c"],
            depends=sorted(header.as_posix() for header in FOLDER.glob("*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=["-O2", "-fno-wrapv"],  # Python's -fwrapv slows the indexing.
            py_limited_api=True,
            optional=True,  # Without a compiler or an x86 processor, gmpy2 does the arithmetic.
        )
        for name in ("_ifma", "_avx512", "_avx2")
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
