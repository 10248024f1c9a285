"""The HTML report, and the summary for the terminal."""
