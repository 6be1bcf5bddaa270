"""The firmware library in this process, behind a pseudo-terminal."""
