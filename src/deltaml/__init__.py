"""Δ-machine learning for quantum chemistry."""
