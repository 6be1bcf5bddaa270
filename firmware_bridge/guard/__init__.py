"""The process that owns a robot with no board, and keeps it safe."""
