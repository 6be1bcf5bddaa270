"""What computes a policy's actions on this computer."""
