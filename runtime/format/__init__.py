"""The policy file and its content."""
