"""Colours for states, and picture files with a square of pixels for each cell."""
