from numpy import ndarray

WIDTH_STEP: int

def saved_size(widths: tuple[int, ...], rows: int, /) -> int: ...
def forward(
    widths: tuple[int, ...], lanes: int, parameters: ndarray, x: ndarray, saved: ndarray, values: ndarray, /
) -> None: ...
def backward(
    widths: tuple[int, ...],
    lanes: int,
    parameters: ndarray,
    x: ndarray,
    saved: ndarray,
    by_values: ndarray,
    by_parameters: ndarray,
    by_x: ndarray,
    /,
) -> None: ...
