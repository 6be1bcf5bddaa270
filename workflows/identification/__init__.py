"""Fitting a model to the logs of a robot."""
