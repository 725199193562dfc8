"""Test-time rules: when a trained model reads and when it writes. They train nothing."""
