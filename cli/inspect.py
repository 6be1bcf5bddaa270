"""`hdedge inspect`."""

from pathlib import Path
from typing import Any

import click

from ..common.newest import LAST_CHECKPOINT
from ..runtime.file_kinds import CHECKPOINT, POLICY, refuse_other_kinds
from ..runtime.policy import load_policy
from . import common
from .common import Result


def _describe(file: Path) -> dict[str, Any]:
    kind = refuse_other_kinds(file, POLICY, CHECKPOINT)
    if kind is not CHECKPOINT and not (file / LAST_CHECKPOINT).exists():
        return load_policy(file).describe()
    from ..train.runs.checkpoint import Checkpoint
    from ..train.runs.folder import best_checkpoint

    return Checkpoint.load(best_checkpoint(file)).describe()


def _channel_tables(interface: dict[str, Any], ranges: list[list[float]] | None) -> list[str]:
    observations = [["observation", "unit", "training range" if ranges else ""]]
    for index, channel in enumerate(interface["observations"]):
        observations.append(
            [channel["name"], channel["unit"], "{:.4g} to {:.4g}".format(*ranges[index]) if ranges else ""]
        )
    actions = [["action", "unit", "bounds", "safe action"]]
    for channel in interface["actions"]:
        bounds = f"{channel['low']:g} to {channel['high']:g}{', discrete' if channel['discrete'] else ''}"
        safe = "not declared" if channel["safe"] is None else channel["safe"]
        actions.append([channel["name"], channel["unit"], bounds, safe])
    return [common.table(observations), common.table(actions)]


def _stage_tables(data: dict[str, Any]) -> list[str]:
    tables = []
    interface = data["interface"]
    if set_points := interface.get("set_points"):
        rows = [["set-point", "unit", "range", "rest", "when stale", "rate, a second", "tracks"]]
        for each in set_points:
            bounds = f"{each['low']:g} to {each['high']:g}"
            rate = "no limit" if each["rate"] is None else f"{each['rate']:g}"
            rows.append(
                [each["name"], each["unit"], bounds, f"{each['rest']:g}", each["stale"], rate, each["tracks"] or ""]
            )
        tables.append(common.table(rows))
    if front_end := interface.get("front_end"):
        rows = [["feature", f"history {front_end['history']}"]]
        for feature in front_end["features"]:
            rows.append([feature["kind"], ", ".join(f"{key} {feature[key]}" for key in feature if key != "kind")])
        tables.append(common.table(rows))
    if residual := data.get("residual"):
        base = ", base outside the file" if interface.get("base_action_inputs") else ""
        rows = [[f"residual (D={residual['D']}, {residual['bits']} bits{base})", "scale", "bounds, of -1 to 1"]]
        for channel, scale, low, high in zip(interface["actions"], *residual["contract"].values(), strict=True):
            if scale:
                rows.append([channel["name"], f"{scale:.4g}", f"{low:.4g} to {high:.4g}"])
            else:
                rows.append([channel["name"], "none", ""])
        tables.append(common.table(rows))
    return tables


@click.command()
@click.argument("file", type=common.PATH, required=False)
@common.prints_result
def command(file: Path | None) -> Result:
    """Show what a bundle, policy file, run or checkpoint holds. It runs none of the file's code."""
    data = _describe(common.policy_or_newest(file))
    period_us = data["interface"]["period_us"]
    in_tables = ("interface", "ranges", "residual")
    facts = [[key, common.describe_figures(value)] for key, value in data.items() if key not in in_tables]
    facts.append(["period", f"{period_us} µs ({1e6 / period_us:g} Hz)" if period_us else "not declared"])
    tables = [common.table(facts), *_channel_tables(data["interface"], data.get("ranges")), *_stage_tables(data)]
    return Result(data, "\n\n".join(tables))
