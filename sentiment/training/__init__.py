"""Makes a classifier from labelled texts."""
