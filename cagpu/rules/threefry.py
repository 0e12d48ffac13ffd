"""Threefry-2x32, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011).

It needs only 32-bit additions, shifts and XOR, so this code runs on arrays and on wires alike.
"""

from typing import Any

# The fewest rounds with which the authors found no statistical flaw.
ROUNDS = 13
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_KEY_PARITY = 0x1BD11BDA


def threefry(
    key: tuple[Any, Any], counter: tuple[Any, Any], rounds: int = ROUNDS
) -> tuple[Any, Any]:
    """Return two random words for two words of key and two of counter."""
    keys = (*key, key[0] ^ key[1] ^ _KEY_PARITY)
    a = counter[0] + keys[0]
    b = counter[1] + keys[1]
    for round_number in range(1, rounds + 1):
        rotation = _ROTATIONS[(round_number - 1) % 8]
        a = a + b
        b = ((b << rotation) | (b >> (32 - rotation))) ^ a
        if round_number % 4 == 0:
            injection = round_number // 4
            a = a + keys[injection % 3]
            b = b + (keys[(injection + 1) % 3] + injection)
    return a, b


def scaled(word: Any, count: Any) -> Any:
    """Scale a random word to 0 .. count - 1, as `(word * count) >> 32`, for any 32-bit count.

    The low half of the product, `word * count`, can serve as the word for another draw.
    """
    # Long multiplication on halves of 16 bits, so that no partial product overflows.
    carry = ((word & 0xFFFF) * (count & 0xFFFF)) >> 16
    high_by_low = (word >> 16) * (count & 0xFFFF) + carry
    low_by_high = (word & 0xFFFF) * (count >> 16) + (high_by_low & 0xFFFF)
    return (word >> 16) * (count >> 16) + (high_by_low >> 16) + (low_by_high >> 16)


def below(word: Any, count: Any) -> Any:
    """As `scaled`, in fewer operations, for a count up to 2**16."""
    high = (word >> 16) * count
    carry = ((word & 0xFFFF) * count) >> 16
    return (high + carry) >> 16
