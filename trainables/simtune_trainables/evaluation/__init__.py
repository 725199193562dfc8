"""What a sweep can ask to have measured, and the stages that each request adds."""
