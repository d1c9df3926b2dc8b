"""Declares the optional C kernel. Everything else is in pyproject.toml."""

from setuptools import Extension, setup

FOLDER = "secure_vfl/crypto/bigint"

setup(
    ext_modules=[
        Extension(
            "secure_vfl.crypto.bigint._kernel",
            sources=[f"{FOLDER}/_kernel.c"],
            depends=[f"{FOLDER}/batches.h", f"{FOLDER}/montgomery.h"],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=["-O2"],
            py_limited_api=True,
            optional=True,  # Without a compiler, gmpy2 does the arithmetic.
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
