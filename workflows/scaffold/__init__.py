"""From a robot's model to a task file."""
