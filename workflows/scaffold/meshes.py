"""Finds the meshes that a URDF names, and turns each into a file that MuJoCo reads."""

import io
import logging
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import mujoco

from ...runtime.files import read_limited

MAX_MESH_BYTES = 2**27
_MOST_STL_FACES = 200_000  # that MuJoCo reads
_PACKAGE_PATHS = ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH")
_FOLDERS_UP = 4  # how far above a URDF its package's folder may be


def _places(name: str, urdf: Path, mesh_folder: str) -> Iterator[Path]:
    """Where the mesh may be, the likeliest first."""
    scheme, _, rest = name.replace("\\", "/").rpartition("://")
    yield urdf.parent / mesh_folder / rest
    yield urdf.parent / unquote(rest)
    if scheme == "package":
        yield from (folder / rest for folder in urdf.parents)
        for variable in _PACKAGE_PATHS:
            for folder in filter(None, os.environ.get(variable, "").split(os.pathsep)):
                yield Path(folder, rest)
                yield Path(folder, "share", rest)
    # The package's folder may have another name, and an absolute path may be from another computer.
    parts = [part for part in PurePosixPath(unquote(rest)).parts if part not in ("/", "..")]
    for first in range(len(parts)):
        for folder in [urdf.parent / mesh_folder, *urdf.parents[:_FOLDERS_UP]]:
            yield folder.joinpath(*parts[first:])
    yield from (folder / "meshes" / PurePosixPath(rest).name for folder in urdf.parents[:2])


def find_mesh(name: str, urdf: Path, mesh_folder: str) -> Path | None:
    """`name` is as the URDF has it. `mesh_folder` is the `meshdir` of its <mujoco> element."""
    return next(filter(os.path.isfile, _places(name, urdf, mesh_folder)), None)


def _mujoco_reads(suffix: str, content: bytes) -> bool:
    spec = mujoco.MjSpec()
    spec.assets = {f"mesh{suffix}": content}
    spec.add_mesh(name="mesh", file=f"mesh{suffix}", inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
    try:
        spec.compile()
    except ValueError:
        return False
    return True


def _converted(suffix: str, content: bytes) -> tuple[str, bytes]:
    import trimesh  # slow to import, and most robots do without it
    from trimesh.exchange.obj import export_obj
    from trimesh.exchange.stl import export_stl

    logging.getLogger("trimesh").setLevel(logging.CRITICAL)
    scene = trimesh.load_scene(io.BytesIO(content), file_type=suffix.removeprefix("."), skip_materials=True)
    mesh = scene.to_mesh()
    if units := next((part.units for part in scene.geometry.values()), None):
        mesh.apply_scale(trimesh.units.unit_conversion(units, "meters"))
    if len(mesh.faces) <= _MOST_STL_FACES:
        return ".stl", export_stl(mesh)
    return ".obj", export_obj(mesh, include_normals=False, include_texture=False).encode()


def read_mesh(path: Path) -> tuple[str, bytes] | None:
    """A file's name and content. COLLADA, text STL and the like are converted. None if it cannot be read."""
    content = read_limited(path, MAX_MESH_BYTES)
    suffix = path.suffix.lower()
    if suffix in (".stl", ".msh") and _mujoco_reads(suffix, content):
        return path.name, content
    try:
        suffix, content = _converted(suffix, content)  # an OBJ too, of which MuJoCo reads only the first object
    except Exception:  # each format's parser has errors of its own
        return None
    return (path.stem + suffix, content) if _mujoco_reads(suffix, content) else None
