"""Logs as people have them: other columns, units and clocks, read into clean stretches of motion."""
