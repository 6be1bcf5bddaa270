"""Robots, the control loop and its log."""
