"""A network with its policy and its tokenizer, in memory and on disk."""
