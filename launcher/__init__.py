"""Pre-training. Start reading at `training.py`."""
