"""Pure functions that compare results."""
