"""Choose among items with a gain and a cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# Beyond this many, choices of nearly the same cost stand for one another.
_MOST_CHOICES = 2000


@dataclass(frozen=True)
class Choice:
    cost: float
    # The gain of the items that are left out. Summed and never subtracted, since gains span many magnitudes.
    forgone: float
    # Bit n is set if item n is taken.
    taken: int

    def items(self) -> Iterator[int]:
        return (number for number in range(self.taken.bit_length()) if self.taken >> number & 1)


def best_choices(gains: Sequence[float], costs: Sequence[float]) -> list[Choice]:
    """Every choice that no other beats in both, from the cheapest to the one that forgoes nothing."""
    choices = [Choice(0, 0, 0)]
    for number in sorted(range(len(gains)), key=lambda number: -gains[number]):
        options = [Choice(each.cost, each.forgone + gains[number], each.taken) for each in choices]
        options += [Choice(each.cost + costs[number], each.forgone, each.taken | 1 << number) for each in choices]
        choices = []
        for option in sorted(options, key=lambda each: (each.cost, each.forgone)):
            if not choices or option.forgone < choices[-1].forgone:
                choices.append(option)
        if len(choices) > _MOST_CHOICES:
            choices = _thinned(choices)
    return choices


def _thinned(choices: list[Choice]) -> list[Choice]:
    step = 2 * (choices[-1].cost - choices[0].cost) / _MOST_CHOICES
    best_in_step = {(choice.cost - choices[0].cost) // step: choice for choice in choices[1:]}
    return [choices[0], *best_in_step.values()]
