"""Runs a finished classifier. It needs none of the other rooms."""
