"""The C extension. It is optional: without a compiler the NumPy twin runs and gives the same bits."""

import sys

import numpy
from setuptools import Extension, setup

KERNEL = "runtime/kernel"

setup(
    ext_modules=[
        Extension(
            "hdedge.runtime._kernel",
            sources=["runtime/_kernel.c", *(f"{KERNEL}/hde_{part}.c" for part in ("load", "act", "check"))],
            depends=[f"{KERNEL}/hde{part}.h" for part in ("", "_bytes", "_tables", "_avx2")],
            include_dirs=[KERNEL, numpy.get_include()],
            define_macros=[("HDE_USE_AVX2", "1")],
            extra_compile_args=[] if sys.platform == "win32" else ["-std=c99", "-O3", "-Wall", "-Wextra"],
            optional=True,
        )
    ]
)
