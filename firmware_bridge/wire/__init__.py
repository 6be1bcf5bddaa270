"""Bytes, frames and messages on a serial line."""
