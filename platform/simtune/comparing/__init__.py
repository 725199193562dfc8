"""Stored results set against each other. Runs decide by this, and dashboards show it."""
