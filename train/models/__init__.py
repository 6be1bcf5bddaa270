"""Actors, critics and what trains them."""
