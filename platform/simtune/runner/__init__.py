"""Run a sweep: pass the scheduler's stages to an executor, record them, and show progress."""
