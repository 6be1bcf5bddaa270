"""Reads a URDF as people have it into an MjSpec."""

import math
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

import mujoco

from ...runtime.errors import InputError
from ...runtime.files import read_limited
from ...runtime.shell import quoted
from ...sim.mjcf.files import MAX_MODEL_BYTES, without_comments
from .draft import ASSET_FOLDER, Draft, listed, unused_name
from .meshes import find_mesh, read_mesh

MAX_LINKS = 500
_MACRO = re.compile(r"\$\{|\$\((?!find )")
_NUMBER = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]?(?i:inf)"
_MOMENTS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
_NUMBERS = {  # how many each attribute has
    "origin": {"xyz": 3, "rpy": 3},
    "axis": {"xyz": 3},
    "limit": dict.fromkeys(("lower", "upper", "effort", "velocity"), 1),
    "mass": {"value": 1},
    "inertia": dict.fromkeys(_MOMENTS, 1),
    "mesh": {"scale": 3},
    "box": {"size": 3},
    "cylinder": {"radius": 1, "length": 1},
    "sphere": {"radius": 1},
}
_SHAPES = ("visual", "collision")


@dataclass(frozen=True)
class Urdf:
    """A draft, and what the URDF says that an MjSpec does not keep."""

    draft: Draft
    base: str | None  # "free" or "fixed", if it joins the robot to the world
    top_speeds: dict[str, float]  # by joint, where it gives one
    transmitted: set[str]  # the joints that a <transmission> or <ros2_control> drives
    shapeless: set[str]  # the links whose collision meshes could not be read


def _parse(path: Path) -> Element:
    """Without namespaces or comments: URDFs often have a prefix that is never declared, or `--` in a comment."""
    content = without_comments(read_limited(path, MAX_MODEL_BYTES))
    builder = ElementTree.TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not well-formed XML: {error}. Mend it, or export the URDF again.") from None
    return builder.close()


def _refuse_xacro(robot: Element, path: Path) -> None:
    has_tags = any(element.tag.startswith("xacro:") for element in robot.iter())
    parts = [element for part in robot if part.tag in ("link", "joint") for element in part.iter()]
    if has_tags or any(_MACRO.search(value) for element in parts for value in element.attrib.values()):
        name = path.name.removesuffix(".xacro").removesuffix(".urdf")
        expanded = path.with_name(f"{name}.urdf" if path.suffix == ".xacro" else f"{name}.expanded.urdf")
        while expanded.exists():
            expanded = expanded.with_suffix(".expanded.urdf")
        raise InputError(
            f"{path} has Xacro macros. Expand them with ROS's xacro (or PyPI's), and give hdedge new the URDF: "
            f"xacro {quoted(path)} -o {quoted(expanded)}"
        )


def _link_of(joint: Element, role: str) -> str:
    element = joint.find(role)
    return "" if element is None else element.get("link", "")


def _root_link(robot: Element, path: Path) -> Element:
    """Refuses links that are not one tree."""
    links = robot.findall("link")
    if not 0 < len(links) <= MAX_LINKS:
        raise InputError(f"{path} has {len(links):,} links, and a URDF needs from 1 to {MAX_LINKS}. Check the file.")
    names = {link.get("name") for link in links}
    parents: dict[str, str] = {}
    for joint in robot.findall("joint"):
        about = f"In {path}, the joint {joint.get('name')!r}"
        parent = _link_of(joint, "parent")
        child = _link_of(joint, "child")
        if parent == "world" and parent not in names:
            links.append(ElementTree.SubElement(robot, "link", name=parent))
            names.add(parent)
        for name in (parent, child):
            if name not in names:
                raise InputError(f"{about} names the link {name!r}, which is not there. Check its spelling.")
        ancestor = parent
        while ancestor != child and ancestor in parents:
            ancestor = parents[ancestor]
        if child in parents or ancestor == child:
            raise InputError(f"{about} closes a loop, and a URDF must be a tree. Remove that joint.")
        parents[child] = parent
    roots = [link for link in links if link.get("name") not in parents]
    if len(roots) > 1:
        apart = listed(link.get("name", "") for link in roots)
        raise InputError(f"In {path}, no joint leads to the links {apart}. Join them into one tree.")
    return roots[0]


def _detach(robot: Element, root: Element, draft: Draft) -> str | None:
    """Makes the root an ordinary link, with no floating joints below it. Returns the base that the URDF asks for."""
    name = root.get("name")
    joints = [joint for joint in robot.findall("joint") if _link_of(joint, "parent") == name]
    base = "fixed" if name == "world" else None
    if len(joints) == 1 and joints[0].get("type") == "floating":
        base = "free"
        joints[0].set("type", "fixed")
    if name == "world":  # MuJoCo would take it for its own
        name = unused_name("world_link", (link.get("name", "") for link in robot.findall("link")))
        root.set("name", name)
        for joint in joints:
            joint.findall("parent")[0].set("link", name)
    for joint in robot.findall("joint[@type='floating']"):
        joint.set("type", "fixed")
        draft.notes.append(f"The floating joint {joint.get('name')!r} is inside the robot, so it is fixed.")
    return base


def _check_numbers(robot: Element, path: Path) -> None:
    """MuJoCo's own message would not name the link or the joint."""
    for part in robot.findall("link") + robot.findall("joint"):
        for element in (element for element in part.iter() if element.tag in _NUMBERS):
            for key, count in _NUMBERS[element.tag].items():
                value = element.get(key)
                if value is not None and not re.fullmatch(rf"\s*(({_NUMBER})(\s+|$)){{{count}}}", value):
                    wanted = "a number" if count == 1 else f"{count} numbers between spaces"
                    raise InputError(
                        f"In {path}, the {part.tag} {part.get('name')!r} has <{element.tag} {key}={value[:80]!r}>. "
                        f"Write {wanted}, with a point before any decimals."
                    )


def _complete_inertials(robot: Element) -> None:
    """MuJoCo refuses an <inertial> with a part missing. Zeros there are mended with the other doubtful values."""
    for inertial in robot.findall("link/inertial"):
        for tag, keys in (("mass", ["value"]), ("inertia", _MOMENTS)):
            if inertial.find(tag) is None:
                ElementTree.SubElement(inertial, tag)
            for key in keys:
                inertial.findall(tag)[0].attrib.setdefault(key, "0")


def _has_volume(shape: Element) -> bool:
    """Some URDFs mark a place with a shape of no size, which MuJoCo refuses."""
    geometry = shape.find("geometry/*")
    if geometry is None:
        return False
    sizes = " ".join(geometry.get(key, "") for key in ("size", "radius", "length")).split()
    return not any(re.fullmatch(r"[-+0.]+", size) for size in sizes)


def _take_meshes(robot: Element, draft: Draft) -> set[str]:
    """Points each mesh at a copy, and drops those that cannot be read. Returns the links that lost a collision."""
    compiler = robot.find("mujoco/compiler")
    folder = "" if compiler is None else compiler.get("meshdir", "")
    copies: dict[str, str] = {}
    missing, unreadable = [], []
    for name in dict.fromkeys(mesh.get("filename", "") for mesh in robot.findall("link/*/geometry/mesh")):
        path = find_mesh(name, draft.source, folder)
        if path is None:
            missing.append(name)
        elif found := read_mesh(path):
            copies[name] = draft.add_asset(*found)
        else:
            unreadable.append(name)
    if missing:
        draft.notes.append(
            f"These meshes were not found, and are left out: {listed(missing)}. Keep the URDF in its package's folder, "
            "or name the folder above that in ROS_PACKAGE_PATH."
        )
    if unreadable:
        draft.notes.append(f"These meshes could not be read, and are left out: {listed(unreadable)}. Save them as STL.")

    shapeless = set()
    for link in robot.findall("link"):
        for shape in [shape for shape in link if shape.tag in _SHAPES]:
            shape.attrib.pop("name", None)  # often repeated, which MuJoCo warns of
            mesh = shape.find("geometry/mesh")
            if mesh is not None and mesh.get("filename", "") in copies:
                mesh.set("filename", copies[mesh.get("filename", "")])
            elif mesh is not None or not _has_volume(shape):
                link.remove(shape)
                if mesh is not None and shape.tag == "collision":
                    shapeless.add(link.get("name", ""))
    return shapeless


def _spec_of(robot: Element, draft: Draft) -> mujoco.MjSpec:
    if robot.find(".//actuator/*[@joint]") is not None:
        draft.notes.append("MuJoCo's <actuator> means nothing in a URDF, so it is left out. Edit the MJCF's instead.")
    if others := [each.tag for each in robot.findall("mujoco/*") if each.tag not in ("compiler", "actuator")]:
        draft.notes.append(f"Of the URDF's <mujoco> element, {listed(others)} are left out. Add them to the MJCF.")
    kept = Element("robot", name=robot.get("name") or "robot")
    kept.extend(element for element in robot if element.tag in ("link", "joint", "material"))
    settings = {"discardvisual": "false", "fusestatic": "false", "meshdir": ASSET_FOLDER}
    ElementTree.SubElement(ElementTree.SubElement(kept, "mujoco"), "compiler", settings)
    try:
        with warnings.catch_warnings(action="ignore"):  # of limits that it ignores, which the notes cover
            spec = mujoco.MjSpec.from_string(ElementTree.tostring(kept, encoding="unicode"))
    except (ValueError, RecursionError) as error:
        reason = " ".join(re.sub(r",? line \d+", "", str(error)).split())  # the lines are not those of the file
        raise InputError(f"MuJoCo cannot read the URDF {draft.source}: {reason}. Mend that element.") from None
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # which a mesh with holes has too
    return spec


def read_urdf(path: Path) -> Urdf:
    robot = _parse(path)
    _refuse_xacro(robot, path)
    draft = Draft(path, spec=None)
    base = _detach(robot, _root_link(robot, path), draft)
    _check_numbers(robot, path)
    _complete_inertials(robot)
    shapeless = _take_meshes(robot, draft)
    draft.spec = _spec_of(robot, draft)
    limits = {joint.get("name", ""): limit for joint in robot.findall("joint") for limit in joint.findall("limit")}
    speeds = {name: float(limit.get("velocity", 0)) for name, limit in limits.items()}
    driven = robot.findall("transmission/joint") + robot.findall("ros2_control/joint[command_interface]")
    return Urdf(
        draft=draft,
        base=base,
        top_speeds={name: speed for name, speed in speeds.items() if 0 < speed < math.inf},
        transmitted={joint.get("name", "") for joint in driven},
        shapeless=shapeless,
    )
