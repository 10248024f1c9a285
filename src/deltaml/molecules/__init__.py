"""Molecules: their type, their files and their built-in data sets."""
