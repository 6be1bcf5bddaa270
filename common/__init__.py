"""What several stages share: run folders, trust, users' code, statistics and counts. Needs NumPy alone."""
