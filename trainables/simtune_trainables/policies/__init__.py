"""Read/write policies, one module each."""
