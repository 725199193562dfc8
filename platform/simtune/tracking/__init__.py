"""MLflow, as a view that is rebuilt from the store."""
