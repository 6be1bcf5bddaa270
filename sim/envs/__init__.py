"""Environments, and the batched seam that every simulation goes through."""
