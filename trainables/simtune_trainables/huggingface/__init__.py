"""Sequence-to-sequence models from Hugging Face. They need the `huggingface` extra."""
