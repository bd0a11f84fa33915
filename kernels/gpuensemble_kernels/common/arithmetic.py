"""Arithmetic that gives the same bits on every device."""

from gpuensemble_kernels.common.compile import f64, i64, portable

LN2 = 0.6931471805599453
_MANTISSA_BITS = 52
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@portable
def mul(a: float, b: float) -> float:
    """a * b. CUDA overloads this, so that the product is never fused with a following add."""
    return a * b


@portable
def choose(condition: bool, if_true: int, if_false: int) -> int:
    """The CPU overloads this, so that a condition that it cannot predict never becomes a branch."""
    return if_true if condition else if_false


@portable
def float_bits(x: float) -> int:
    return f64(x).view(i64)


@portable
def log(x: float) -> float:
    """Natural logarithm of a positive normal number, within a few units in the last place."""
    bits = float_bits(x)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = i64(bits - (exponent << _MANTISSA_BITS)).view(f64)  # in [sqrt(1/2), sqrt(2))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = mul(s, s)
    z2 = mul(z, z)
    # log(mantissa) = 2 atanh(s). Its series is split in two, so that the halves overlap in time.
    odd = mul(z2, mul(z2, mul(z2, mul(z2, 2 / 19) + 2 / 15) + 2 / 11) + 2 / 7) + 2 / 3
    even = mul(z2, mul(z2, mul(z2, mul(z2, 2 / 21) + 2 / 17) + 2 / 13) + 2 / 9) + 2 / 5
    return mul(f64(exponent), LN2) + mul(s, 2.0 + (mul(z, odd) + mul(z2, even)))
