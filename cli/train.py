"""`hdedge train`."""

from dataclasses import asdict
from typing import Any

import click

from ..runtime.errors import InputError
from . import common
from .common import Result


def _one_env(*spellings: str | None) -> str | None:
    """The environment, which may be named as ENV, with --env or with --set."""
    names = list(dict.fromkeys(name for name in spellings if name))
    if len(names) > 1:
        raise InputError(f"The environment is named twice, as {names[0]} and as {names[1]}. Give it once, as ENV.")
    return names[0] if names else None


@click.command()
@click.argument("env", type=common.TEXT, required=False)
@common.env_args_option
@click.option("--env", "env_flag", type=common.TEXT, hidden=True)  # the other commands spell it so
@click.option("--algo", type=common.TEXT, metavar="NAME", help="ppo, gpro, ddpg, td3, sac, spg or spgr. [default: ppo]")
@click.option("--D", "D", type=common.Count(), help="The encoder's dimensions. [default: 256]")
@click.option(
    "--steps", type=common.Count(), help="Environment steps, such as 200k. [default: 100k; steered or a small MJCF, 2M]"
)
@click.option("--seed", type=int, help="[default: 0]")
@common.workers_option
@click.option("--out", type=common.PATH, help="The run's folder. [default: a new one under runs/]")
@click.option("--preset", type=common.TEXT, metavar="NAME", help="A named set of settings: reference or light.")
@click.option("--config", type=common.PATH, help="A TOML file of settings, which override the preset.")
@common.settings_option
@click.option("--resume", type=common.PATH, help="Go on with this run, up to its --steps or a larger number.")
@click.option("--init", type=common.PATH, help="Start a new run from a run's, checkpoint's or reference npz's weights.")
@click.option("--device", type=common.TEXT, help="cpu, cuda or cuda:N. [default: cpu]")
@common.prints_result
def command(env: str | None, env_flag: str | None, settings: dict[str, Any], **options: Any) -> Result:
    """Train a policy on ENV: a Gymnasium id, module:id or file.py:callable. [default: InvertedPendulum-v5]"""
    from ..workflows import train_chain

    env = _one_env(env, env_flag, settings.pop("env", None))
    arguments = settings | common.given(options) | {"progress": True}
    chain = train_chain(env, **arguments)
    last = chain.last
    steps = sum(stage.steps for stage in chain.stages)
    seconds = sum(stage.seconds for stage in chain.stages)
    data = asdict(last) | {"run": chain.run, "steps": steps, "seconds": seconds}
    if last.interrupted:
        text = f"Stopped and saved at {steps:,} steps. Go on with: hdedge train --resume {chain.run}"
        return Result(data, text, status=common.INTERRUPTED)
    text = f"Trained {chain.run} for {steps:,} steps in {seconds:.0f} s: return {last.return_mean or 0:,.1f}"
    if len(chain.stages) > 1:
        data["stages"] = [asdict(stage) for stage in chain.stages]
        text = f"{chain.table()}\n{text}"
    if last.advice:
        return Result(data, f"{text}\n{last.advice}")
    return Result(data, f"{text}\nNext: hdedge export {chain.run} --D 64")
