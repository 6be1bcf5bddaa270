"""The C extensions. Both are optional: without a compiler, NumPy runs the policy and torch the critics."""

import sys
from glob import glob
from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension, setup

KERNEL = "runtime/kernel"
# NumPy is not imported: the wheel that pip fetches for a build on a 32-bit Pi cannot load without OpenBLAS.
NUMPY_HEADERS = [str(folder) for folder in Path(find_spec("numpy").origin).parent.glob("*core/include")]
FLAGS = [] if sys.platform == "win32" else ["-O3", "-fno-wrapv", "-Wall", "-Wextra"]

setup(
    ext_modules=[
        Extension(
            "hdedge.runtime.backends._kernel",
            sources=["runtime/backends/_kernel.c", *sorted(glob(f"{KERNEL}/*.c"))],
            depends=sorted(glob(f"{KERNEL}/*.h") + glob("runtime/backends/*.h")),
            include_dirs=[KERNEL, *NUMPY_HEADERS],
            define_macros=[("HDE_DETECT_VECTORS", "1")],
            extra_compile_args=FLAGS and [*FLAGS, "-std=c99", "-fvisibility=hidden"],
            optional=True,
        ),
        Extension(
            "hdedge.train.fused._fused",
            sources=["train/fused/_fused.c"],
            depends=sorted(glob("train/fused/*.h")),
            extra_compile_args=FLAGS and [*FLAGS, "-fno-math-errno", "-fno-trapping-math"],
            optional=True,
        ),
    ]
)
