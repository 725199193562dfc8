"""Execution: build the stages that are handed out, as Ray Tune trials or in this process."""
