"""Tells what a file is from its content, so that a sound file of another kind is never called damaged."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .shell import quoted

_HEAD_BYTES = 2**16
_MAX_HEADER_BYTES = 10**8  # of a safetensors file; the format's own limit
_MAX_ARCHIVE_BYTES = 2**31  # a larger zip's list of members is not read


@dataclass(frozen=True)
class FileKind:
    """A kind of file, and what to do with one. In the remedy, {text} is its path in Python and {word} in a shell."""

    name: str
    remedy: str
    suffix: str = ""  # for the kinds that hdedge reads


def _as_onnx(*lines: str, first: str = "Save its actor as ONNX") -> str:
    indented = "".join(f"    {line}\n" for line in lines)
    return f"{first}:\n{indented}and then run: hdedge export actor.onnx --env ENV"


_EXPORT_IT = "Make a bundle of it: hdedge export {word} --env ENV"
_TAKES = "hdedge exports its own runs, ONNX actors, Stable-Baselines3 zips and reference npz files."
_YOUR_NETWORK = "actor = ...  # your torch network, from raw observations to actions"
_TORCH_EXPORT = 'torch.onnx.export(actor.eval(), (torch.zeros(1, OBSERVATIONS),), "actor.onnx", dynamo=False)'
_FROM_ARRAYS = _as_onnx(
    "import torch",
    "actor = torch.nn.Linear(OBSERVATIONS, ACTIONS)  # or the layers that you have",
    "actor.load_state_dict(dict(weight=torch.tensor(WEIGHTS), bias=torch.tensor(BIASES)))  # your arrays",
    _TORCH_EXPORT,
    first="If it holds an actor's weights, put them in their network and save that as ONNX",
)

POLICY = FileKind("an exported policy", "It is ready to use: hdedge run {word}", ".hde")
CHECKPOINT = FileKind("an hdedge checkpoint", "Make a bundle of it: hdedge export {word}", ".safetensors")
ONNX = FileKind("an ONNX model", f"{_EXPORT_IT}\nIf it is a bundle's policy.onnx, name the bundle.", ".onnx")
SB3_MODEL = FileKind("a Stable-Baselines3 model", _EXPORT_IT, ".zip")
REFERENCE = FileKind("a reference HD-PPO npz", _EXPORT_IT, ".npz")
VECNORMALIZE = FileKind(
    "a saved VecNormalize", "It goes with its model: hdedge export MODEL.zip --vecnormalize {word} --env ENV", ".pkl"
)

_TORCH_SAVE = FileKind(
    "a PyTorch file, such as a state dict, which needs its network's code",
    _as_onnx(
        "import torch",
        _YOUR_NETWORK,
        'actor.load_state_dict(torch.load({text}, "cpu"))  # or the entry that holds the actor',
        _TORCH_EXPORT,
    ),
)
_TORCHSCRIPT = FileKind(
    "a TorchScript model, whose code hdedge does not run",
    _as_onnx("import torch", 'actor = torch.jit.load({text}, "cpu")', _TORCH_EXPORT),
)
_TORCH_PROGRAM = FileKind(
    "a torch.export program",
    _as_onnx(
        "import torch  # with onnxscript installed", 'torch.onnx.export(torch.export.load({text}), f="actor.onnx")'
    ),
)
_SAFETENSORS = FileKind(
    "a safetensors file of another program's weights, which need their network's code",
    _as_onnx(
        "import safetensors.torch, torch",
        _YOUR_NETWORK,
        "actor.load_state_dict(safetensors.torch.load_file({text}))",
        _TORCH_EXPORT,
    ),
)
_KERAS_EXPORT = _as_onnx("import keras", 'keras.saving.load_model({text}).export("actor.onnx", format="onnx")')
_KERAS = FileKind("a Keras model", _KERAS_EXPORT)
_HDF5 = FileKind("an HDF5 file, such as a Keras model", _KERAS_EXPORT)
_TFLITE = FileKind("a TensorFlow Lite model", _as_onnx("python -m tf2onnx.convert --tflite {word} --output actor.onnx"))
_TENSORFLOW = FileKind(
    "a TensorFlow model", _as_onnx("python -m tf2onnx.convert --saved-model ITS_FOLDER --output actor.onnx")
)
_COMPILED = FileKind(
    "a model compiled for ONNX Runtime or ExecuTorch",
    _as_onnx("import torch", _YOUR_NETWORK, _TORCH_EXPORT, first="Save the network that it was made from as ONNX"),
)
_SB2_MODEL = FileKind("a model of the older Stable-Baselines, on TensorFlow", _FROM_ARRAYS)
_SB3_FOLDER = FileKind("an unpacked Stable-Baselines3 model", "Name its zip, or zip this folder again.")
_PICKLE = FileKind("a pickle, which hdedge does not run", _FROM_ARRAYS)
_NPZ = FileKind("a NumPy npz of other arrays than the reference HD-PPO's", _FROM_ARRAYS)
_NPY = FileKind("a NumPy array", _FROM_ARRAYS)
_MATLAB = FileKind("a MATLAB file", _FROM_ARRAYS)
_MSGPACK = FileKind("a MessagePack file, such as Flax's weights", _FROM_ARRAYS)
_CSV = FileKind("a CSV table", _FROM_ARRAYS)
_JSON = FileKind("a JSON file", _FROM_ARRAYS)
_TEXT = FileKind("a text file", _FROM_ARRAYS)
_ONNX_DATA = FileKind("the weights of an ONNX model", "Name the .onnx file beside it.")
_SCRIPT = FileKind(
    "a Python script",
    "If it defines a task, train on it: hdedge train {word}:make\nA function that acts can be "
    "exported from Python: hdedge.export.export(function, env=ENV)",
)
_ROBOT_MODEL = FileKind(
    "an XML file, such as a robot's model", "Make a task of a model with: hdedge new {word} --out FOLDER"
)
_SETTINGS = FileKind("a settings file", "Train with it: hdedge train --config {word}")
_ARCHIVE = FileKind("an archive of other files", f"Unpack it, and name the policy in it. {_TAKES}")
_WEB_PAGE = FileKind("a web page", "Download the file itself, and not the page that shows it.")
_LFS_POINTER = FileKind("a Git LFS pointer", "Fetch the file that it stands for: git lfs pull")
_EMPTY = FileKind("an empty file", "Save or copy it again.")
_UNKNOWN = FileKind(
    "a file of a kind that hdedge does not know",
    _as_onnx("import torch", _YOUR_NETWORK, _TORCH_EXPORT, first=f"{_TAKES} Save any other actor as ONNX, as with"),
)

# How each kind begins. The first match counts.
_SIGNATURES = {
    rb"HDE\x1a": POLICY,
    rb"\Z": _EMPTY,
    rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19": _TORCH_SAVE,  # as before torch 1.6
    rb"\x80[\x02-\x05].{0,120}VecNormalize": VECNORMALIZE,
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\x89HDF": _HDF5,
    rb"\x93NUMPY": _NPY,
    rb".{4}TFL3": _TFLITE,
    rb".{4}(ORTM|ET\d\d)": _COMPILED,
    rb"MATLAB \d": _MATLAB,
    rb"\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|.{257}ustar": _ARCHIVE,
    rb"version https://git-lfs": _LFS_POINTER,
    rb"\s*<(?i:!doctype html|html)": _WEB_PAGE,
}
_ONNX_SIGNATURE = rb"\x08[\x03-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]"  # the IR version, and then a later field
_TEXT_SIGNATURE = rb"[^\x00-\x08\x0e-\x1f]+\Z"
_BY_SUFFIX = {  # for the kinds that have no signature
    ".csv": _CSV,
    ".tsv": _CSV,
    ".json": _JSON,
    ".py": _SCRIPT,
    ".xml": _ROBOT_MODEL,
    ".urdf": _ROBOT_MODEL,
    ".xacro": _ROBOT_MODEL,
    ".toml": _SETTINGS,
    ".pb": _TENSORFLOW,
    ".msgpack": _MSGPACK,
    ".data": _ONNX_DATA,
    ".onnx_data": _ONNX_DATA,
}
# A member that gives each kind of zip away. The first match counts.
_BY_MEMBER = {
    "_stable_baselines3_version": SB3_MODEL,
    "policy.pth": SB3_MODEL,
    "parameter_list": _SB2_MODEL,
    "W_actor_re.npy": REFERENCE,
    "fpe_phi.npy": REFERENCE,
    "model.weights.h5": _KERAS,
    "archive_format": _TORCH_PROGRAM,
    "serialized_exported_program.json": _TORCH_PROGRAM,
    "constants.pkl": _TORCHSCRIPT,
    "data.pkl": _TORCH_SAVE,
}


def _kind_of_folder(path: Path) -> FileKind | None:
    if (path / "saved_model.pb").is_file():
        return _TENSORFLOW
    if (path / "policy.pth").is_file() and (path / "data").is_file():
        return _SB3_FOLDER
    return None


def _kind_of_zip(path: Path) -> FileKind | None:
    if path.stat().st_size > _MAX_ARCHIVE_BYTES:
        return _ARCHIVE
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.rpartition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return None
    for member, kind in _BY_MEMBER.items():
        if member in members:
            return kind
    return _NPZ if members and all(member.endswith(".npy") for member in members) else _ARCHIVE


def _kind_of_file(path: Path) -> FileKind | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        header_bytes = int.from_bytes(head[:8], "little")
        if head[8:9] == b"{" and header_bytes <= _MAX_HEADER_BYTES:
            file.seek(8)
            header = file.read(header_bytes)
            if len(header) < header_bytes:
                return None
            return CHECKPOINT if b'"hdedge_format"' in header or b'"tree":"{' in header else _SAFETENSORS
    if head.startswith(b"PK"):
        return _kind_of_zip(path)
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    if path.suffix.lower() in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix.lower()]
    if re.match(_ONNX_SIGNATURE, head):
        return ONNX
    return _TEXT if re.match(_TEXT_SIGNATURE, head) else None


def identify(path: Path) -> FileKind | None:
    """The kind of a file or a folder. None if it is of no known kind, is damaged past telling, or cannot be read."""
    try:
        if path.is_dir():
            return _kind_of_folder(path)
        return _kind_of_file(path) if path.is_file() else None
    except OSError:
        return None


def refuse_other_kinds(path: Path, *wanted: FileKind) -> FileKind | None:
    """Raise an InputError that says what the file is and what to do, unless it may be of a wanted kind.

    Returns that kind. Damage, a missing file and a folder are left to the caller's reader, with None if the name
    does not tell the kind.
    """
    kind = identify(path)
    if kind is None:
        named = [each for each in wanted if each.suffix == path.suffix.lower()]
        if named or not path.is_file():
            return named[0] if named else None
        kind = _UNKNOWN
    if kind in wanted:
        return kind
    needed = f" Here {wanted[0].name} is needed." if len(wanted) == 1 else ""
    remedy = kind.remedy.format(text=repr(str(path)), word=quoted(path))
    raise InputError(f"{path} is {kind.name}.{needed} {remedy}")
