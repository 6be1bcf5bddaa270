"""A training run: its plan, folder, checkpoints and curves."""
