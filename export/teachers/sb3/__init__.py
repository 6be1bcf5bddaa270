"""Stable-Baselines3 and sb3-contrib models, read in NumPy. Neither library nor any of their pickles is run."""
