"""The former form of `export.search.residual.shrink_residual`."""

from collections.abc import Iterable
from typing import Any

from ...export.search import residual


def shrink_residual(teacher: Any, contract: Any, inputs: Any, sizes: Iterable[int], options: Any, say: Any) -> Any:
    widths = [options.bits] if options.bits else [8, 16]
    return residual.shrink_residual(teacher, contract, inputs, dict.fromkeys(sizes, widths), options.seed, say)
