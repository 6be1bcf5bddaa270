"""Learning a residual on a live plant. Only the learner's modules need more than the plain install."""
