"""Learning a residual on a live robot. Only the learner's modules need more than the plain install."""
