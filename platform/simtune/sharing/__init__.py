"""Stored results as sweeps of their own, and as bundles. No code of the user's is run for it."""
