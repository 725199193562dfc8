"""Studies: which settings to try, which trials to prune, and which has won."""
