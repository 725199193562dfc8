"""The analyses of both papers, each a stage that scores a model."""
