"""A study's data, and its cached stages from levels to fits."""
