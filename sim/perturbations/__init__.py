"""How a real robot differs from its simulation."""
