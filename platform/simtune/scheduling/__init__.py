"""Which stages a sweep wants, in which order they start, and what has become of each."""
