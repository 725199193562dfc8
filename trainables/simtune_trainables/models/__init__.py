"""The Transformer, and a trained one on disk."""
