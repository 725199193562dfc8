"""Pure functions that compare results. They know neither the store nor translation."""
