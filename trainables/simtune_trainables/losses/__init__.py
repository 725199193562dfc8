"""Loss terms. Each returns a sum over real positions, which the trainer normalises."""
