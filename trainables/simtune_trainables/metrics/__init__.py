"""Quality, latency and hallucination, kept sentence by sentence."""
