"""Where the entries of a Dict observation lie in the flat vector."""

import numpy as np

from ...runtime.interface.channels import Interface
from ...runtime.interface.layout import ArrayLayout, NestedLayout


def channels_by_key(interface: Interface) -> dict[str, np.ndarray]:
    """The indices of each entry's channels, in the entry's shape. Empty if the observation is no Dict."""
    layout = interface.observation_layout
    if not isinstance(layout, NestedLayout) or not layout.keys:
        return {}
    channels = {}
    start = 0
    for key, part in zip(layout.keys, layout.parts, strict=True):
        shape = part.shape if isinstance(part, ArrayLayout) else ()
        channels[key] = np.arange(start, start + part.size).reshape(shape or -1)
        start += part.size
    return channels
