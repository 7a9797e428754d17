"""Users' files, in and out, and our saved folders."""
