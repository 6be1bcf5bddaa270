"""Small robots as URDF text, and meshes for them."""

import itertools
import struct

import numpy as np

INERTIA = '<inertia ixx="{0}" iyy="{0}" izz="{0}" ixy="0" ixz="0" iyz="0"/>'
LIMIT = '<limit lower="-2" upper="2" effort="2" velocity="6"/>'
WHEEL = '<cylinder radius="0.04" length="0.02"/>'
FACES = [(0, 1, 3), (0, 3, 2), (4, 6, 7), (4, 7, 5), (0, 4, 5), (0, 5, 1)]
FACES += [(2, 3, 7), (2, 7, 6), (0, 2, 6), (0, 6, 4), (1, 5, 7), (1, 7, 3)]


def link(name, shape='<box size="0.02 0.02 0.1"/>', xyz="0 0 0", rpy="0 0 0", mass=0.05, inertial=None):
    origin = f'<origin xyz="{xyz}" rpy="{rpy}"/>'
    if inertial is None:
        inertial = f'<inertial>{origin}<mass value="{mass}"/>{INERTIA.format(mass * 5e-4)}</inertial>'
    geometry = f"{origin}<geometry>{shape}</geometry>"
    return f'<link name="{name}">{inertial}<visual>{geometry}</visual><collision>{geometry}</collision></link>\n'


def joint(name, parent, child, kind="revolute", xyz="0 0 0", rpy="0 0 0", axis="0 1 0", more=LIMIT):
    ends = f'<parent link="{parent}"/><child link="{child}"/><origin xyz="{xyz}" rpy="{rpy}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}<axis xyz="{axis}"/>{more}</joint>\n'


def robot(*parts):
    return f'<?xml version="1.0"?>\n<robot name="test">\n{"".join(parts)}</robot>\n'


def rod(*parts, **of_link):
    """A base with one hinge, whose link is made with these arguments."""
    base = link("base", '<box size="0.1 0.1 0.02"/>', mass=0.5)
    return robot(base, link("rod", **{"xyz": "0 0 0.07"} | of_link), joint("elbow", "base", "rod"), *parts)


def arm():
    """It points straight up, and has a tool's frame and a gripper with a mimic joint."""
    return robot(
        '<link name="world"/><link name="tool0"/>',
        link("base", '<box size="0.1 0.1 0.04"/>', xyz="0 0 0.02", mass=0.5),
        *(link(name, xyz="0 0 0.05") for name in ("turret", "upper", "lower")),
        *(link(name, '<box size="0.01 0.01 0.02"/>', mass=0.01) for name in ("left", "right")),
        joint("mount", "world", "base", "fixed"),
        joint("pan", "base", "turret", xyz="0 0 0.04", axis="0 0 1"),
        joint("lift", "turret", "upper", xyz="0 0 0.1"),
        joint("elbow", "upper", "lower", xyz="0 0 0.1"),
        joint("tool", "lower", "tool0", "fixed", xyz="0 0 0.12"),
        joint("pinch", "lower", "left", xyz="0 0.01 0.1", axis="1 0 0"),
        joint("pinch2", "lower", "right", xyz="0 -0.01 0.1", more=LIMIT + '<mimic joint="pinch" multiplier="-1"/>'),
    )


def two_wheeler(*parts, wheel=WHEEL, height=0.1):
    wheels = [
        link(side, wheel, rpy="1.5708 0 0") + joint(side, "body", side, "continuous", xyz=f"0 {y} 0", more="")
        for side, y in (("left", 0.08), ("right", -0.08))
    ]
    return robot(link("body", '<box size="0.06 0.12 0.04"/>', xyz=f"0 0 {height}", mass=0.6), *wheels, *parts)


def rover():
    """Two wheels and a caster."""
    return two_wheeler(
        link("fork", '<box size="0.01 0.01 0.01"/>', mass=0.01),
        link("caster", '<cylinder radius="0.015" length="0.01"/>', rpy="1.5708 0 0", mass=0.3),
        joint("swivel", "body", "fork", "continuous", xyz="-0.08 0 0", axis="0 0 1", more=""),
        joint("roll", "fork", "caster", "continuous", xyz="-0.01 0 -0.025", more=""),
        height=0.01,
    )


def quadruped():
    """With straight legs, and no efforts."""
    limit = '<limit lower="-2" upper="2" effort="0" velocity="0"/>'
    parts = [link("torso", '<box size="0.2 0.1 0.03"/>', mass=0.5)]
    for leg, (x, y) in enumerate(itertools.product((0.08, -0.08), (0.06, -0.06))):
        shape = '<box size="0.01 0.01 0.06"/>'
        parts += [link(f"{part}{leg}", shape, xyz="0 0 -0.03", mass=0.02) for part in ("thigh", "shin")]
        parts.append(joint(f"hip{leg}", "torso", f"thigh{leg}", xyz=f"{x} {y} 0", more=limit))
        parts.append(joint(f"knee{leg}", f"thigh{leg}", f"shin{leg}", xyz="0 0 -0.06", more=limit))
    return robot(*parts)


def corners(half_sizes):
    return np.array(list(itertools.product((-1, 1), repeat=3))) * half_sizes


def binary_stl(half_sizes):
    triangles = (struct.pack("<12fH", 0, 0, 0, *corners(half_sizes)[list(face)].ravel(), 0) for face in FACES)
    return bytes(80) + struct.pack("<I", len(FACES)) + b"".join(triangles)


def text_stl(half_sizes):
    vertices = ["vertex {} {} {}\n".format(*corner) for corner in corners(half_sizes)]
    loops = ("".join(vertices[index] for index in face) for face in FACES)
    facets = "".join(f"facet normal 0 0 0\nouter loop\n{loop}endloop\nendfacet\n" for loop in loops)
    return f"solid box\n{facets}endsolid box\n".encode()


def collada_in_millimetres(half_sizes):
    positions = " ".join(map(str, 1000 * corners(half_sizes).ravel()))
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit name="millimeter" meter="0.001"/></asset><library_geometries><geometry id="box"><mesh>
<source id="places"><float_array id="numbers" count="24">{positions}</float_array><technique_common>
<accessor source="#numbers" count="8" stride="3"><param name="X" type="float"/><param name="Y" type="float"/>
<param name="Z" type="float"/></accessor></technique_common></source>
<vertices id="corners"><input semantic="POSITION" source="#places"/></vertices>
<triangles count="12"><input semantic="VERTEX" source="#corners" offset="0"/>
<p>{" ".join(map(str, np.ravel(FACES)))}</p></triangles></mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="scene"><node id="node"><instance_geometry url="#box"/></node></visual_scene>
</library_visual_scenes><scene><instance_visual_scene url="#scene"/></scene></COLLADA>""".encode()
