from dataclasses import asdict
from typing import Any

import click

from . import common
from .common import Result


@click.command()
@click.argument("env", required=False)
@common.env_args_option
@click.option("--env", "env_flag", hidden=True)  # the other commands spell it so
@click.option("--algo", metavar="NAME", help="ppo, gpro, ddpg, td3, spg or spgr. [default: ppo]")
@click.option("--D", "D", type=common.Count(), help="The encoder's dimensions. [default: 256]")
@click.option("--steps", type=common.Count(), help="Environment steps, such as 200k or 1e6. [default: 100k]")
@click.option("--seed", type=int, help="[default: 0]")
@common.workers_option
@click.option("--out", type=common.PATH, help="The run's folder. [default: a new one under runs/]")
@click.option("--preset", metavar="NAME", help="A named set of settings: reference or light.")
@click.option("--config", type=common.PATH, help="A TOML file of settings, which override the preset.")
@common.settings_option
@click.option("--resume", type=common.PATH, help="Go on with this run, up to its --steps or a larger number.")
@click.option("--init", type=common.PATH, help="Start a new run from a run's, checkpoint's or reference npz's weights.")
@click.option("--device", help="cpu, cuda or cuda:N. [default: cpu]")
@common.prints_result
def command(env: str | None, env_flag: str | None, settings: dict[str, Any], **options: Any) -> Result:
    """Train a policy on ENV: a Gymnasium id, module:id or file.py:callable. [default: InvertedPendulum-v5]"""
    from ..workflows import train_chain

    env = env or env_flag or settings.pop("env", None)
    chain = train_chain(env, **settings | common.given(options) | {"progress": True})
    last = chain.last
    steps, seconds = sum(stage.steps for stage in chain.stages), sum(stage.seconds for stage in chain.stages)
    data = asdict(last) | {"run": chain.run, "steps": steps, "seconds": seconds}
    if last.interrupted:
        text = f"Stopped and saved at {steps:,} steps. Go on with: hdedge train --resume {chain.run}"
        return Result(data, text, status=common.INTERRUPTED)
    text = f"Trained {chain.run} for {steps:,} steps in {seconds:.0f} s: return {last.return_mean or 0:,.1f}"
    if len(chain.stages) > 1:
        data, text = data | {"stages": [asdict(stage) for stage in chain.stages]}, f"{chain.table()}\n{text}"
    return Result(data, f"{text}\nNext: hdedge export {chain.run} --D 64")
