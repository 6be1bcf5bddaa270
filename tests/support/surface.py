"""What programs can rely on, as JSON values. `python tests/support/surface.py` prints it, to record a release."""

import dataclasses
import enum
import importlib
import inspect
import json

import click

# Each documented module, and its names that `__all__` does not list.
MODULES = {
    "hdedge.runtime": "",
    "hdedge.runtime.features": "FeatureStream",
    "hdedge.sim": "",
    "hdedge.train": "",
    "hdedge.export": "",
    "hdedge.workflows": "AdaptResult AdaptedExport ChainResult DemoResult NewTask ReportResult RobotEvaluation Stage "
    "SweepResult adapt demo evaluate_on_robot export_adapted new_task report sweep train_chain",
    "hdedge.firmware_bridge": "",
    "hdedge.firmware_bridge.doctor": "diagnose",
    "hdedge.firmware_bridge.emulator": "Emulator emulate start_emulator",
    "hdedge.firmware_bridge.gym_env": "SerialRobotEnv",
    "hdedge.firmware_bridge.hil": "HilReport run_hil",
    "hdedge.firmware_bridge.project": "write_project",
    "hdedge.firmware_bridge.pytest_plugin": "pytest_addoption",
    "hdedge.firmware_bridge.sim_robot": "serve_robot",
}


def plain(value):
    """A default as JSON. One that JSON cannot hold is only known to be there."""
    return value if isinstance(value, bool | int | float | str | None) else "..."


def describe_parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception that takes what its base takes
        return {}
    described = {}
    for place, parameter in enumerate(parameters):
        described[parameter.name] = {"kind": parameter.kind.name}
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            described[parameter.name]["place"] = place
        if parameter.default is not parameter.empty:
            described[parameter.name]["default"] = plain(parameter.default)
    return described


def describe_class(kind):
    if issubclass(kind, enum.Enum):
        return {"values": {member.name: member.value for member in kind}}
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("hdedge")]
    members = {name: value for base in ours for name, value in vars(base).items() if not name.startswith("_")}
    described = {name: describe(value) if inspect.isfunction(value) else {} for name, value in members.items()}
    if dataclasses.is_dataclass(kind):
        described |= {field.name: {} for field in dataclasses.fields(kind)}
    errors = {base.__name__: {} for base in kind.__mro__[1:] if issubclass(base, Exception)}
    return {"parameters": describe_parameters(kind), "members": described, "caught_as": errors}


def describe(value):
    return describe_class(value) if inspect.isclass(value) else {"parameters": describe_parameters(value)}


def describe_module(name):
    module = importlib.import_module(name)
    return {each: describe(getattr(module, each)) for each in MODULES[name].split() or module.__all__}


def describe_command(command):
    described = {}
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        details = {"required": parameter.required, "many": parameter.multiple or parameter.nargs == -1}
        if isinstance(parameter.type, click.Choice):
            details["choices"] = {choice: {} for choice in parameter.type.choices}
        if isinstance(parameter, click.Argument):
            described[f"argument {arguments.index(parameter)}"] = details
        else:
            details["is_flag"] = parameter.is_flag
            described |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], details)
    return described


def commands():
    from hdedge.cli.main import main

    context = click.Context(main)
    return {name: describe_command(main.get_command(context, name)) for name in main.list_commands(context)}


def settings():
    """What `--set`, a settings file and a keyword argument of `train` may name, for each algorithm."""
    from hdedge.train.settings.config import CONFIG_TYPES

    return {algo: {name: {} for name in kind.__struct_fields__} for algo, kind in CONFIG_TYPES.items()}


def losses(released, today, path=""):
    """Each thing in `released` that `today` lacks or has otherwise."""
    if not (isinstance(released, dict) and isinstance(today, dict)):
        return [] if released == today else [f"{path} was {released!r}, and is {today!r}"]
    found = [f"{path}/{key} is gone" for key in released if key not in today]
    for key in released.keys() & today.keys():
        found += losses(released[key], today[key], f"{path}/{key}")
    if path.endswith("/parameters"):
        added = [name for name in today if name not in released and not today[name]["kind"].startswith("VAR")]
        found += [f"{path}/{name} is new, and has no default" for name in added if "default" not in today[name]]
    return found


if __name__ == "__main__":
    surface = {"modules": {name: describe_module(name) for name in MODULES}, "commands": commands()}
    print(json.dumps(surface | {"settings": settings()}, separators=(",", ":")))
