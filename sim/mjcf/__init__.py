"""MJCF models as tasks."""
