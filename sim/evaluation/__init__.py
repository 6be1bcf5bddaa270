"""Measuring and watching an exported policy in simulation."""
