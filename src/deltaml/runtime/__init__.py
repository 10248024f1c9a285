"""Threads, SIMD, and the set-up of our processes."""
