"""The reference HD-PPO's actor in NumPy, whose β adapts to each observation."""

from dataclasses import dataclass

import numpy as np

from ...common.float_block import FloatBlock, InputScaler

BETA_AVERAGE_DECAY = 0.99
BETA_FACTOR_RANGE = (0.2, 4.0)


@dataclass(frozen=True)
class AdaptiveBlock:
    """An HD actor whose β grows where its output is more sensitive to the observation than on average."""

    block: FloatBlock
    average: float  # the running average of the sensitivity
    output_scale: np.ndarray  # from the block's outputs to the units that the actor learns in

    @property
    def scaler(self) -> InputScaler:
        return self.block.scaler

    @property
    def squash(self) -> bool:
        return self.block.squash

    def _sensitivities(self, features: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """log(1 + ‖J‖), where J is the Jacobian of the outputs with respect to the raw observation."""
        block, scaler = self.block, self.scaler
        by_phase = np.cos(phases)[:, :, None] * block.w_im - np.sin(phases)[:, :, None] * block.w_re
        input_slopes = scaler.inv_scale * (np.abs(scaler(features)) < scaler.clip)
        jacobians = input_slopes[:, :, None] * (block.phi @ by_phase) * self.output_scale
        return np.log1p(np.sqrt(np.square(jacobians).sum((1, 2))))

    def adapt(self, features: np.ndarray, average: float, decay: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The outputs, each row's factor on β, and the average after these rows."""
        phases = self.block.phases(features)
        factors = np.empty(len(features), np.float32)
        for row, sensitivity in enumerate(self._sensitivities(features, phases).tolist()):
            factors[row] = min(max(1 + sensitivity - average, BETA_FACTOR_RANGE[0]), BETA_FACTOR_RANGE[1])
            average = decay * average + (1 - decay) * sensitivity
        return self.block.read_out(phases * factors[:, None]), factors, average

    def outputs(self, features: np.ndarray) -> np.ndarray:
        """Outside training the average stays where training left it, so an action depends on its observation alone."""
        return self.adapt(features, self.average, decay=1.0)[0]
