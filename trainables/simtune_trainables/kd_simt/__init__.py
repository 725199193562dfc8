"""The KD-SiMT recipe (Yu et al. 2025)."""
