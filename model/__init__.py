"""The networks. The encoder and its attention need only torch, triton and numpy."""
