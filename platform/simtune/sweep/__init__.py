"""Read a sweep file, check it, and expand it into cells."""
