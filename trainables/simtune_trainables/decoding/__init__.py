"""Batched streaming decoding."""
