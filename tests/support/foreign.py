"""Policies for the Reach task, saved as other programs save them."""

import numpy as np


def write_reference(path, low=-1.0, high=1.0, inputs=1, **changes):
    """Its action is close to the first observation. Returns its function, as the method's own formula has it."""
    rng, dimensions, beta = np.random.default_rng(0), 32, 2**-0.5
    phi, bounds = rng.uniform(-np.pi, np.pi, (inputs, dimensions)), (np.full(inputs, -2.0), np.full(inputs, 3.0))

    def waves(observations):
        phases = beta * (2 * (observations.clip(*bounds) - bounds[0]) / (bounds[1] - bounds[0]) - 1) @ phi
        return np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(dimensions)

    rows = rng.uniform(-1, 1, (500, inputs))
    weights = np.linalg.lstsq(waves(rows), rows[:, :1], rcond=1e-2)[0]
    arrays = {"W_actor_re": weights[:dimensions], "W_actor_im": weights[dimensions:], "log_std": [-1.25]}
    arrays |= {"fpe_phi": phi, "beta_base": beta, "feat_lo": bounds[0], "feat_hi": bounds[1], "D": dimensions}
    np.savez(path, **arrays | {"action_low": low, "action_high": high, "eval_mean_best": np.nan} | changes)
    return lambda observations: (waves(observations) @ weights).clip(low, high)


def write_onnx(path, shape=("batch", 1), gain=((1.0,),), operator="Identity", domain="", inputs=("obs",)):
    """actions = operator(obs · gain)"""
    from onnx import TensorProto, helper, numpy_helper

    nodes = [
        helper.make_node("MatMul", [inputs[0], "gain"], ["product"]),
        helper.make_node(operator, ["product"], ["actions"], domain=domain),
    ]
    graph = helper.make_graph(
        nodes,
        "actor",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in inputs],
        [helper.make_tensor_value_info("actions", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(gain, "f"), "gain")],
    )
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    path.write_bytes(model.SerializeToString())
    return path
