"""Draws a tutorial's animation from an exported policy.

MUJOCO_GL=osmesa python benchmarks/animate.py balancer|quadruped BUNDLE OUT.gif
"""

import sys
from collections.abc import Iterator

from PIL import Image, ImageDraw, ImageFont

from hdedge.runtime import Policy, load_policy
from hdedge.sim.evaluation.returns import task_for

# Each lasts for so many seconds, and the set-points that it does not name are at rest.
SCRIPTS = {
    "balancer": [(0.8, {}), (1.6, {"speed": 0.5}), (1.6, {"speed": -0.3}), (3.0, {"speed": 0.2, "turn": 2}), (1, {})],
    "quadruped": [(0.6, {}), (2, {"forward": 0.3}), (1.5, {"sideways": -0.15}), (2, {"turn": -1}), (0.7, {})],
}
FRAME_MS = 80
SIZE = (320, 240)
COLOURS = 32
SEED = 10_000


def frames(policy: Policy, script: list[tuple[float, dict[str, float]]]) -> Iterator[Image.Image]:
    set_points = policy.interface.set_points
    font = ImageFont.load_default(14)
    with task_for(policy, render_mode="rgb_array") as task:
        task.reset(SEED)
        for seconds, asked in script:
            observation = task.steer({each.name: asked.get(each.name, each.rest) for each in set_points})
            caption = ", ".join(
                f"{each.name} {asked[each.name]:g} {each.unit}" for each in set_points if each.name in asked
            )
            for _ in range(round(seconds * 1000 / FRAME_MS)):
                for _ in range(FRAME_MS * 1000 // policy.interface.period_us):
                    observation = task.step(policy.act(observation)).observation
                frame = Image.fromarray(task.env.render()).resize(SIZE, Image.Resampling.BOX)
                ImageDraw.Draw(frame).text((8, 6), caption or "at rest", fill=(30, 30, 35), font=font)
                yield frame


def main(example: str, bundle: str, out: str) -> None:
    drawn = list(frames(load_policy(bundle), SCRIPTS[example]))
    palette = drawn[len(drawn) // 2].quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in drawn)
    first.save(out, save_all=True, append_images=rest, duration=FRAME_MS, loop=0)


if __name__ == "__main__":
    main(*sys.argv[1:])
