"""The HTML report, and the files for a paper."""
