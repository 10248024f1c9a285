"""Users' CSV, text and xlsx tables in, and our CSV out."""
