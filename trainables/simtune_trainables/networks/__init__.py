"""The interface that every network offers, and our own Transformer."""
