"""Fitting and rounding a student."""
