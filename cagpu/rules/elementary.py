"""The 88 classes of elementary rules, under mirroring and swapping 0 with 1."""

from cagpu.rules.resolve import RuleLike, rule


def number(spec: RuleLike) -> int:
    """The Wolfram number of an elementary rule.

    Parameters
    ----------
    spec : int, str or Rule
        An elementary rule, in any form that `cagpu.rule` takes.
    """
    found = rule(spec)
    text = found.notation or ""
    if found.ndim != 1 or not (text.startswith("W") and text[1:].isdecimal()):
        raise ValueError(f"{found} is not an elementary rule; give a number from 0 to 255.")
    return int(text[1:])


def mirror(spec: RuleLike) -> int:
    """The number of the rule that does the same with left and right swapped.

    Parameters
    ----------
    spec : int, str or Rule
        An elementary rule, in any form that `cagpu.rule` takes.

    Examples
    --------
    >>> mirror(110)
    124
    """
    outputs = number(spec)
    bits = [(outputs >> _reverse_bits(pattern, width=3)) & 1 for pattern in range(8)]
    return sum(bit << pattern for pattern, bit in enumerate(bits))


def complement(spec: RuleLike) -> int:
    """The number of the rule that does the same with 0 and 1 swapped.

    Parameters
    ----------
    spec : int, str or Rule
        An elementary rule, in any form that `cagpu.rule` takes.

    Examples
    --------
    >>> complement(110)
    137
    """
    # Inverting the cells turns pattern n into 7 - n. Then the outputs are inverted too.
    return _reverse_bits(number(spec), width=8) ^ 0xFF


def equivalents(spec: RuleLike) -> tuple[int, ...]:
    """The numbers of the one, two or four rules in a rule's class, lowest first.

    Parameters
    ----------
    spec : int, str or Rule
        An elementary rule, in any form that `cagpu.rule` takes.
    """
    return tuple(sorted({number(spec), mirror(spec), complement(spec), mirror(complement(spec))}))


def representative(spec: RuleLike) -> int:
    """The lowest number in a rule's class.

    Parameters
    ----------
    spec : int, str or Rule
        An elementary rule, in any form that `cagpu.rule` takes.
    """
    return equivalents(spec)[0]


def representatives() -> list[int]:
    """The lowest number in each of the 88 classes."""
    return sorted(set(map(representative, range(256))))


def _reverse_bits(value: int, width: int) -> int:
    return int(f"{value:0{width}b}"[::-1], 2)
