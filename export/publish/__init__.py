"""From a candidate to a bundle: the board's budget, the gate and the comparison of backends."""
