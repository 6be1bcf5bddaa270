"""What a policy reads and drives: channels, heads and the front end."""
