"""Descriptors: molecules as numbers, with no label in sight."""
