"""A loaded policy, on any backend."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .backends.onnx_engine import MAX_ONNX_BYTES, OnnxEngine
from .errors import CheckError, InputError, suggest
from .file_kinds import POLICY, refuse_other_kinds
from .files import StrPath, read_limited
from .format import policy_file
from .interface.channels import Interface
from .interface.front_end import checked_elapsed
from .twin import Twin, checksum_of_actions, known_answer_observations

try:
    from .backends._kernel import Kernel
except ImportError:
    Kernel = None

POLICY_FILE = "policy.hde"
ONNX_FILE = "policy.onnx"
BACKENDS = ("auto", "c", "numpy", "onnx")


def installed_backends() -> list[str]:
    present = {"c": Kernel is not None, "numpy": True, "onnx": importlib.util.find_spec("onnxruntime") is not None}
    return [backend for backend, is_present in present.items() if is_present]


class Policy:
    """An exported policy. Make one with `load_policy`, and use it from one thread at a time."""

    interface: Interface
    backend: str
    folder: Path | None = None  # where `load_policy` found the file. Paths in its metadata count from there

    def __init__(self, data: bytes, backend: str = "auto", onnx_graph: bytes = b"") -> None:
        if backend not in BACKENDS:
            raise InputError(f"There is no backend '{backend}'. {suggest(backend, BACKENDS)}")
        self.data = data
        self.file = policy_file.decode(data)
        self.model = self.file.model
        self.interface = self.model.interface
        self.backend = installed_backends()[0] if backend == "auto" else backend
        self._onnx_graph = onnx_graph

        self._engine: Any = self._make_engine()
        # Bound directly: a Python frame would cost as much as the kernel.
        self._act_flat = self._engine.act if self.backend == "c" else self._act_as_batch
        self.act: Callable[..., Any] = self._act_in_layout if self.interface.action_layout else self._act_flat
        """`act(observation, elapsed=1)` takes what the environment gives, and returns a fresh action that it accepts.

        `elapsed` is the whole number of control periods since the last observation: 2 if one sample was lost.
        """
        if self.backend != "onnx":
            self._self_test()

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.data, self.backend, self._onnx_graph), {"folder": self.folder}

    @property
    def checksum(self) -> int:
        """The CRC-32 of policy.hde, which identifies the policy."""
        return self.file.checksum

    @property
    def passed_gate(self) -> bool:
        return self.model.meta.get("gate", {}).get("passed") is True

    def reset(self) -> None:
        """Forget all earlier steps. Call it when an episode starts."""
        self._engine.reset()

    def acted(self, action: np.ndarray) -> None:
        """Call it after `act` if another flat action was sent than the policy's, so that `LastAction` gives that."""
        self._engine.acted(self.interface.checked_action(action))

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        """Flat float32 actions for rows of flat observations, taken as consecutive steps."""
        if self.backend == "c" and (actions := self._engine.act_batch(observations)) is not None:
            return actions
        with np.errstate(over="ignore"):
            rows = np.require(observations, np.float32, ["C", "A", "E"])
        if rows.ndim != 2 or rows.shape[1] != len(self.interface.observations):
            raise InputError(f"Expected rows of {len(self.interface.observations)} numbers, got shape {rows.shape}.")
        self.interface.check_finite(rows)
        return self._engine.act_batch(rows)

    def describe(self) -> dict[str, Any]:
        """What `hdedge inspect` shows, as JSON values."""
        residual = None
        if self.model.residual:
            block = self.model.residual.block
            contract = self.model.residual.contract
            residual = {"D": block.dimensions, "bits": block.bits, "contract": contract.to_json()}
        return {
            "kind": "policy",
            "format_version": self.file.version,
            "checksum": f"{self.checksum:08x}",
            "bytes": len(self.data),
            "form": self.model.blocks[0].form,
            "layers": self.model.blocks[0].layers,
            "D": self.model.dimensions,
            "bits": self.model.bits,
            "residual": residual,
            "env": self.model.meta.get("env"),
            "gate": self.model.meta.get("gate"),
            "interface": self.interface.to_json(),
            "ranges": self.model.ranges.tolist(),
        }

    def _make_engine(self) -> Any:
        if self.backend == "numpy":
            return Twin(self.model)
        if self.backend == "onnx":
            return OnnxEngine(self._onnx_graph, self.checksum, self.model)
        if Kernel is None:
            raise InputError("the C extension is not built. Reinstall with a C compiler, or use the numpy backend")
        return Kernel(self.data, self.interface.flatten, self.interface.checked_action, checked_elapsed)

    def _act_as_batch(self, observation: Any, elapsed: int = 1) -> np.ndarray:
        return self._engine.act_batch(self.interface.flatten(observation)[None], checked_elapsed(elapsed))[0]

    def _act_in_layout(self, observation: Any, elapsed: int = 1) -> Any:
        return self.interface.build_action(self._act_flat(observation, elapsed))

    def _self_test(self) -> None:
        actions = self.act_batch(known_answer_observations(self.model, self.file.test_seed))
        self.reset()
        if checksum_of_actions(actions) != self.file.test_checksum:
            raise CheckError(
                f"The {self.backend} backend fails the policy's known-answer test on this machine. Do not run it: "
                "export it again, or try another backend."
            )


def policy_path(path: StrPath) -> Path:
    """The policy.hde that a bundle, or the file itself, stands for."""
    path = Path(path)
    if not path.is_dir():
        return path
    if not (path / POLICY_FILE).exists():
        raise InputError(f"{path} has no {POLICY_FILE}. If it is a training run, make a bundle: hdedge export {path}")
    return path / POLICY_FILE


def load_policy(path: StrPath, backend: str = "auto") -> Policy:
    """Open a bundle or its policy.hde, and check it. `auto` is the C kernel if it is built, else its NumPy twin."""
    refuse_other_kinds(Path(path), POLICY)
    file = policy_path(path)
    data = read_limited(file, policy_file.MAX_FILE_BYTES)
    onnx_graph = read_limited(file.with_name(ONNX_FILE), MAX_ONNX_BYTES) if backend == "onnx" else b""
    try:
        policy = Policy(data, backend, onnx_graph)
    except InputError as error:
        raise InputError(f"Cannot load {file}: {str(error).rstrip('.?')}.") from None
    policy.folder = file.resolve().parent
    return policy
