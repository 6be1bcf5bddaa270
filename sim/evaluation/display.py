"""MuJoCo's viewer, and video files."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...runtime.control.loop import Tick
from ...runtime.errors import InputError, require_extra
from ...runtime.files import staged_file
from ..envs.task import Task
from ..mjcf.names import mujoco_parts

_FRAMES_PER_SECOND = 30
_CLOSING_S = 60
# A palette for each frame of a GIF: a fixed one gives edges false colours.
_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_CODECS: dict[str, dict[str, Any]] = {
    ".mp4": {},
    ".gif": {"codec": "gif", "pix_fmt_out": "pal8", "output_params": ["-vf", _PALETTE]},
    ".webm": {"codec": "libvpx-vp9"},
}


def _has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@contextmanager
def viewer(task: Task) -> Iterator[Callable[[Tick], None]]:
    """Yield an `on_tick` that shows the simulation. Closing the window ends the loop as Ctrl-C does."""
    model, data = mujoco_parts(task.env)
    if model is None:
        raise InputError(f"The viewer shows MuJoCo environments, and {task.spec.name} is not one. Use --video.")
    if not _has_display():
        raise InputError("The viewer needs a display, and there is none. Record with --video instead.")
    import mujoco.viewer

    earlier_threads = set(threading.enumerate())
    with ExitStack() as stack:
        try:
            window = mujoco.viewer.launch_passive(model, data)
        except RuntimeError as error:
            if "mjpython" not in str(error):
                raise
            raise InputError(
                "On macOS the viewer needs MuJoCo's own launcher. In place of `hdedge`, type: mjpython -m hdedge.cli"
            ) from None
        for thread in set(threading.enumerate()) - earlier_threads:
            stack.callback(thread.join, _CLOSING_S)  # or GLFW's exit handler can deadlock with the drawing thread
        stack.enter_context(window)
        shown = 0.0

        def show(_: Tick) -> None:
            nonlocal shown
            if not window.is_running():
                raise KeyboardInterrupt
            if time.monotonic() - shown > 1 / _FRAMES_PER_SECOND:
                window.sync()
                shown = time.monotonic()

        yield show


def _render(task: Task) -> np.ndarray:
    try:
        frame = task.env.render()
    except Exception as error:  # each OpenGL backend fails in its own way
        raise InputError(f"Cannot render {task.spec.name}: {error}\nWith no display, try MUJOCO_GL=osmesa.") from None
    if not isinstance(frame, np.ndarray):
        raise InputError(f"{task.spec.name} gives no picture. Its render() must support render_mode='rgb_array'.")
    return np.ascontiguousarray(frame)


def check_can_record(path: Path, task: Task) -> None:
    require_extra("sim", "Recording a video", ["imageio_ffmpeg"])
    if path.suffix not in _CODECS:
        raise InputError(f"A video's name must end in {', '.join(_CODECS)}, not '{path.name}'.")
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"{path} exists, or its folder does not. Record to another file.")
    if mujoco_parts(task.env)[0] and not _has_display() and os.environ.get("MUJOCO_GL", "glfw") == "glfw":
        raise InputError("There is no display to render on. Set MUJOCO_GL=osmesa (needs libosmesa6) or MUJOCO_GL=egl.")


@contextmanager
def recorder(task: Task, path: Path) -> Iterator[Callable[[Tick], None]]:
    """Yield an `on_tick` that adds frames to a video, which plays at the speed of simulated time."""
    check_can_record(path, task)
    import imageio_ffmpeg

    hz = task.interface.hz or _FRAMES_PER_SECOND
    stride = max(round(hz / _FRAMES_PER_SECOND), 1)
    task.reset()
    height, width = _render(task).shape[:2]
    with staged_file(path.resolve()) as staging:
        options = {"fps": hz / stride, "macro_block_size": 2, "ffmpeg_log_level": "error", **_CODECS[path.suffix]}
        with closing(imageio_ffmpeg.write_frames(str(staging), (width, height), **options)) as video:
            video.send(None)

            def record(tick: Tick) -> None:
                if tick.step % stride == 0:
                    video.send(_render(task))

            yield record
