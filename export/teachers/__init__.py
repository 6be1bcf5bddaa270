"""The policies that export imitates: ours, and other programs'."""
