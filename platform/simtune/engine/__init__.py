"""Build the wanted stages, as Ray Tune trials or in this process."""
