"""From the user's URDF or MJCF to a draft that has a base, a floor and motors."""

import os
from pathlib import Path

import mujoco

from ...runtime.errors import InputError
from ...runtime.files import read_limited
from ...sim.mjcf.files import model_files
from .anatomy import Anatomy
from .contacts import has_slow_contacts, set_contacts, simplify_meshes
from .draft import ASSET_FOLDER, Draft
from .inertias import mend_inertias
from .meshes import MAX_MESH_BYTES
from .motors import TIMESTEP, add_motors, start_within_limits, with_followers
from .poses import stance
from .rigging import add_camera, add_floor, floor_height, keep_frames_as_sites, set_base
from .urdf import read_urdf


def _guess_base(draft: Draft, declared: str | None) -> str:
    anatomy = Anatomy(*draft.compile())
    if declared:
        base, reason = declared, "as the URDF says"
    elif len(anatomy.driven_wheels) > 1:
        base, reason = "free", "since the robot has wheels"
    elif anatomy.legs():
        base, reason = "free", "since the robot has legs"
    else:
        base, reason = "fixed", "since no wheels or legs were found"
    draft.notes.append(f"The base is {base}, {reason}. --base {'fixed' if base == 'free' else 'free'} changes that.")
    return base


def _stand(draft: Draft) -> None:
    """Bends the knees of a robot with more than two legs. A biped's flat feet are level as they are."""
    anatomy = Anatomy(*draft.compile())
    legs = anatomy.legs(may_be_splayed=True)
    if len(legs) > 2 and all(len(leg.joints) > 1 for leg in legs):
        draft.set_start(with_followers(anatomy.model, stance(anatomy, legs)))
        draft.notes.append(f"It starts on {len(legs)} legs with its knees bent: see the keyframe.")


def draft_of_urdf(path: Path, base: str | None) -> Draft:
    """`base` is "free", "fixed", or None for a guess."""
    urdf = read_urdf(path)
    draft = urdf.draft
    spec = draft.spec
    if not any(joint.type != mujoco.mjtJoint.mjJNT_BALL for joint in spec.joints):
        raise InputError(f"The URDF {path} has nothing to drive. It needs a revolute, continuous or prismatic joint.")
    spec.option.timestep = TIMESTEP
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    mend_inertias(draft, urdf.shapeless)
    keep_frames_as_sites(draft)
    spec.bodies[1].fuse = False
    draft.compile()
    spec.fuse_static()  # fewer bodies simulate faster
    start_within_limits(draft)

    is_free = (base or _guess_base(draft, urdf.base)) == "free"
    set_base(draft, is_free=is_free)
    if is_free:
        _stand(draft)
    set_contacts(draft, Anatomy(*draft.compile()), is_free=is_free)
    add_motors(urdf, is_free=is_free)
    add_floor(draft)
    add_camera(draft)
    return draft


def _take_assets(draft: Draft) -> None:
    """Points each mesh, texture, height field and skin at a copy of its file."""
    spec = draft.spec
    known = model_files(draft.source).paths

    def copied(name: str, folder: str) -> str:
        path = Path(os.path.abspath(draft.source.parent / folder / name))
        if not path.is_file():  # it may be named from an included file
            path = min((other for other in known if other.name == path.name), default=path)
        return draft.add_asset(path.name, read_limited(path, MAX_MESH_BYTES))

    for asset in [*spec.meshes, *spec.hfields, *spec.skins, *spec.textures]:
        is_texture = isinstance(asset, mujoco.MjsTexture)
        folder = spec.texturedir if is_texture else spec.meshdir
        if asset.file:
            asset.name = asset.name or Path(asset.file).stem
            asset.file = copied(asset.file, folder)
        if is_texture:
            asset.cubefiles = [name and copied(name, folder) for name in asset.cubefiles]
    spec.meshdir = spec.texturedir = ASSET_FOLDER


def draft_of_mjcf(path: Path, base: str | None) -> Draft:
    """Its motors and its pose stay as they are."""
    draft = Draft(path, mujoco.MjSpec.from_file(str(path)))
    draft.spec.compiler.fusestatic = draft.spec.compiler.discardvisual = False  # so the spec and the model match
    draft.may_move_start = not draft.spec.keys
    _take_assets(draft)
    if base and (base == "free") != (Anatomy(*draft.compile()).free_joint is not None):
        set_base(draft, is_free=base == "free")
        draft.notes.append(f"The base is now {base}.")
    anatomy = Anatomy(*draft.compile())
    if has_slow_contacts(anatomy):
        simplify_meshes(draft, anatomy)
    if base == "free" and floor_height(anatomy.model, anatomy.data) is None:
        add_floor(draft)
        draft.notes.append("The model has no floor, so the robot stands on a new one.")
    return draft
