"""Pre-training. Start reading at `loop.py`.

A `request` becomes a `plan`. `spawning` or DeepSpeed's launcher starts the `ranks`, and each follows `lifecycle`
from the checks of the `run_folder` to its exit. In between, `loop` feeds batches to the rank's `replica` of the model.
"""
