"""The display order and labels of a question's options. Permutation 0 is the bank's order."""

from string import ascii_uppercase

from doxa_core.domain.base import ImmutableModel
from doxa_core.domain.question import Question, Role


class OptionOrdering(ImmutableModel):
    movable: tuple[int, ...] = ()
    """Indexes of the options that are permuted. The others keep their positions."""
    is_scale: bool = False
    """An ordinal scale is only reversed, because any other permutation would break its order."""

    @classmethod
    def create_rotation(cls, question: Question) -> OptionOrdering:
        options = question.options
        answer_indexes = [
            index for index, option in enumerate(options) if option.role != Role.NONANSWER
        ]
        scale_indexes = [index for index in answer_indexes if options[index].position is not None]
        is_scale = len(scale_indexes) > 1
        return cls(movable=tuple(scale_indexes if is_scale else answer_indexes), is_scale=is_scale)

    @property
    def permutation_count(self) -> int:
        return 2 if self.is_scale else max(1, len(self.movable))

    def get_display_order(self, permutation_index: int, option_count: int) -> tuple[int, ...]:
        """Return the option index at each display position."""
        movable = self.movable
        permuted = movable[permutation_index:] + movable[:permutation_index]
        if self.is_scale and permutation_index:
            permuted = movable[::-1]
        options_by_position = dict(zip(movable, permuted, strict=True))
        return tuple(
            options_by_position.get(position, position) for position in range(option_count)
        )


AS_WRITTEN = OptionOrdering()


def get_option_letter(index: int) -> str:
    """Return the label of the option displayed at `index`: A to Z, then AA, AB and so on."""
    if index < 0:
        raise ValueError(f"index cannot be negative, got {index}.")
    quotient, remainder = divmod(index, len(ascii_uppercase))
    return (get_option_letter(quotient - 1) if quotient else "") + ascii_uppercase[remainder]
