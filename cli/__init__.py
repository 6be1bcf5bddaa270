"""The commands: parse, call, print. Heavy imports wait until a command needs them."""

import os

# Our matrices are small, and OpenBLAS's idle threads spin on the cores that the simulation workers need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
