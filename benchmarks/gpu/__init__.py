"""Checks the fused kernel on a real card, then prints the GPU rows: `python -m benchmarks.gpu`.

It makes its own data, and needs only torch, triton, numpy, transformers and pydantic. The DeepSpeed row also needs what
`make wheels` gathers, and is skipped without it.
"""
