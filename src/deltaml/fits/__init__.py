"""Fits: everything that is learned from labels, inside one outer fold."""
