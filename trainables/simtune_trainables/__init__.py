"""The science: data, models, policies, losses, decoding, metrics and the recipes on top."""
