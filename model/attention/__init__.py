"""One attention function with three back ends, and the choice between them."""

from cwsxlnet.model.attention.choice import choose_backend, load_backend, settle_backend
from cwsxlnet.model.attention.obstacles import compiler_obstacle
from cwsxlnet.model.attention.pattern import Shape

__all__ = ["Shape", "choose_backend", "compiler_obstacle", "load_backend", "settle_backend"]
