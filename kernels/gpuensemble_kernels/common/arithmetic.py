"""Arithmetic that gives the same bits on every device."""

from gpuensemble_kernels.common.compile import f64, i64, portable

LN2 = 0.6931471805599453
INFINITY_BITS = 0x7FF0000000000000
SUM_BITS = 62  # no tree's sum of weights, or of weighted targets, exceeds 2**SUM_BITS
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS  # adding it leaves an integer in the low bits
_LARGEST_EXPONENT = 700.0
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@portable
def mul(a: float, b: float) -> float:
    """a * b. CUDA overloads this, so that the product is never fused with a following add."""
    return a * b


@portable
def choose(condition: bool, if_true: int, if_false: int) -> int:
    """`if_true if condition else if_false`. The CPU overloads this so that it is never a branch."""
    return if_true if condition else if_false


@portable
def float_bits(x: float) -> int:
    """A float's bits as an integer. Floats that are not negative sort like their bits."""
    return f64(x).view(i64)


@portable
def from_bits(bits: int) -> float:
    return i64(bits).view(f64)


@portable
def nearest(x: float) -> int:
    """Round to the nearest integer, with halves away from zero."""
    return i64(x + (0.5 if x > 0.0 else -0.5))


@portable
def nearest_even(x: float) -> int:
    """Round a float under 2**51, with halves to even. Unlike a cast, AVX2 can do it in vectors."""
    return float_bits(x + _ROUNDER) - float_bits(_ROUNDER)


@portable
def unit_for(largest_bits: int, term_bits: int) -> float:
    """The fixed-point unit, a power of two, for summing 2**term_bits floats without overflow.

    `largest_bits` is the `float_bits` of the largest magnitude among them.
    """
    exponent = (largest_bits >> _MANTISSA_BITS) + 1 + term_bits - SUM_BITS
    return from_bits(min(max(exponent, 1), 2 * _EXPONENT_BIAS - 1) << _MANTISSA_BITS)


@portable
def exp(x: float) -> float:
    """The exponential function.

    Within a few units in the last place. Beyond ±700 it stays level, so it is never 0 or inf.
    """
    x = -_LARGEST_EXPONENT if x < -_LARGEST_EXPONENT else x
    x = _LARGEST_EXPONENT if x > _LARGEST_EXPONENT else x
    shifted = mul(x, 1 / LN2) + _ROUNDER
    doublings = shifted - _ROUNDER
    r = (x - mul(doublings, _LN2_HIGH)) - mul(doublings, _LN2_LOW)
    z = mul(r, r)
    # The Padé approximant of order 6: (even + odd) / (even - odd).
    even = mul(z, mul(z, mul(z, 1 / 665280) + 1 / 792) + 5 / 44) + 1.0
    odd = mul(r, mul(z, mul(z, 1 / 15840) + 1 / 66) + 0.5)
    power = from_bits(((float_bits(shifted) + _EXPONENT_BIAS) & 0x7FF) << _MANTISSA_BITS)
    return mul(1.0 + (odd + odd) / (even - odd), power)


@portable
def log(x: float) -> float:
    """Natural logarithm of a positive normal number, within a few units in the last place."""
    bits = float_bits(x)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = from_bits(bits - (exponent << _MANTISSA_BITS))  # in [sqrt(1/2), sqrt(2))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = mul(s, s)
    z2 = mul(z, z)
    # log(mantissa) = 2 atanh(s). Its series is split in two, so that the halves overlap in time.
    odd = mul(z2, mul(z2, mul(z2, mul(z2, 2 / 19) + 2 / 15) + 2 / 11) + 2 / 7) + 2 / 3
    even = mul(z2, mul(z2, mul(z2, mul(z2, 2 / 21) + 2 / 17) + 2 / 13) + 2 / 9) + 2 / 5
    return mul(f64(exponent), LN2) + mul(s, 2.0 + (mul(z, odd) + mul(z2, even)))
