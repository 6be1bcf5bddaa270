"""Feetech and Dynamixel servos on a serial adapter."""
