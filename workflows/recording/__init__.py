"""Moves a robot gently and logs it, so that a model can be fitted to it."""
