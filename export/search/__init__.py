"""Choosing a student's size and bit width."""
