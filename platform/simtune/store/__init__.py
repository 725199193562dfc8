"""Finished stages, checkpoints and sweep records: the one source of truth."""
