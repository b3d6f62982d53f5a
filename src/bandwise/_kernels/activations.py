"""Activations of a block of registers, inlined into the kernels that use them."""

from bandwise._kernels.registers import Block, absolute, maximum, minimum, power_of_two, rounded
from bandwise.parallel import compiled

IDENTITY, RELU, RELU6, GELU, MISH = range(5)


@compiled(inline="always")
def exp(x: Block) -> Block:
    """To a relative 2e-7, for x up to 80. The floor keeps slow subnormal numbers away."""
    bounded = maximum(x, -60.0)
    whole = rounded(bounded * 1.4426950408889634)
    # ln 2 in two parts, the first with few digits, so that its product is exact.
    r = bounded - whole * 0.693359375 + whole * 2.1219444005469057e-4
    series = 1.0 + r * (
        1.0 + r * (0.5 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))))
    )
    return series * power_of_two(whole)


@compiled(inline="always")
def gelu(x: Block) -> Block:
    """With the error function of Abramowitz and Stegun's 7.1.28, which is good to 3e-7."""
    z = minimum(absolute(x) * 0.5**0.5, 6.0)
    high = 0.0001520143 + z * (0.0002765672 + z * 0.0000430638)
    power = 1.0 + z * (0.0705230784 + z * (0.0422820123 + z * (0.0092705272 + z * high)))
    for _ in range(4):
        power = power * power
    return maximum(x, 0.0) - z / power * 0.5**0.5


@compiled(inline="always")
def activate(x: Block, activation: int) -> Block:
    if activation == RELU:
        return maximum(x, 0.0)
    if activation == RELU6:
        return minimum(maximum(x, 0.0), 6.0)
    if activation == GELU:
        return gelu(x)
    if activation == IDENTITY:
        return x
    e = exp(minimum(x, 20.0))
    n = e * (e + 2.0)
    return maximum(x, -60.0) * (n / (n + 2.0))
