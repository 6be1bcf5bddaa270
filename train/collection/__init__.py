"""Gathering experience in worker processes."""
