"""The commands that need translation code."""
