"""Typed settings, and how a saved folder is versioned, fingerprinted and written."""
