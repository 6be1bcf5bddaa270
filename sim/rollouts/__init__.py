"""Controllers that play episodes on batched environments."""
