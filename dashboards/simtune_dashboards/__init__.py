"""Tables of results. Reads the store and never writes to it."""
