"""Check a device against the CPU, and measure its speed."""
