"""The forms of student that an export tries: HD, which has 0 `layers`, and an MLP."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...runtime.errors import CheckError, InputError
from ...runtime.format.mlp import MLPBlock
from ...runtime.format.model import IntegerBlock, PolicyModel
from ...runtime.interface.heads import Heads
from ..options import Options
from ..publish.budget import Budget
from ..teachers.teacher import Teacher
from .sizes import Sizes

MLP_LAYERS = 2  # three imitate more closely for their bytes, but return no more


def blank_student(
    teacher: Teacher, dimensions: int, bits: int, meta: dict[str, Any] | None = None, layers: int = 0
) -> PolicyModel:
    """A model that takes the time and the room of a student of that size."""
    interface = teacher.interface
    inputs = interface.feature_count
    outputs = Heads(interface.actions).outputs
    if layers:
        base = MLPBlock.blank(inputs, outputs, dimensions, layers, bits, teacher.squash)
    else:
        base = IntegerBlock.blank(inputs, outputs, dimensions, bits, teacher.squash)
    ranges = np.zeros((len(interface.observations), 2), np.float32)
    return PolicyModel(interface=interface, base=base, ranges=ranges, meta=meta or {})


def _option_for_hd_only(options: Options) -> str | None:
    flags = {"--bits 32": options.bits == 32, "--prune norm": options.prune == "norm", "--finetune": options.finetune}
    return next((flag for flag, is_given in flags.items() if is_given), None)


def sizes_by_form(teacher: Teacher, meta: dict[str, Any], options: Options, budget: Budget) -> dict[int, Sizes]:
    """The sizes of each form to try, by its layers, in the order to try them."""

    def sizes(layers: int) -> dict[int, Sizes]:
        largest = teacher.block.dimensions if teacher.block and not layers else None
        return {layers: Sizes(partial(blank_student, teacher, meta=meta, layers=layers), largest, options, budget)}

    hd_only = _option_for_hd_only(options)
    if options.form == "mlp":
        if hd_only:
            raise InputError(f"{hd_only} is for HD students. Leave it out, or use --form hd.")
        return sizes(MLP_LAYERS)
    forms = sizes(0)
    if options.wants_best and not options.form and not hd_only:
        with suppress(InputError, CheckError):  # no MLP fits
            forms |= sizes(MLP_LAYERS)
    return forms
