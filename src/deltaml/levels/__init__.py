"""Levels: one value a molecule, read from a file or computed."""
