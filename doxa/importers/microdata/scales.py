"""The order of common answer scales, for files that store answers as text."""

from collections.abc import Collection

from doxa_core.utils.text import normalize_text


def _build_bipolar_scale(
    positive: str, negative: str, intensifier: str = "very"
) -> tuple[str, ...]:
    degrees = ("extremely ", f"{intensifier} ", "", "fairly ", "somewhat ", "slightly ")
    midpoints = ("neutral", "neither", f"neither {positive} nor {negative}")
    return (
        *(degree + positive for degree in degrees),
        *midpoints,
        *(degree + negative for degree in reversed(degrees)),
    )


_SCALES = (
    _build_bipolar_scale("agree", "disagree", "strongly"),
    _build_bipolar_scale("approve", "disapprove", "strongly"),
    _build_bipolar_scale("support", "oppose", "strongly"),
    _build_bipolar_scale("favor", "oppose", "strongly"),
    _build_bipolar_scale("satisfied", "dissatisfied"),
    _build_bipolar_scale("likely", "unlikely"),
    _build_bipolar_scale("important", "unimportant"),
    ("excellent", "very good", "good", "fair", "poor", "very poor"),
    ("always", "usually", "often", "sometimes", "rarely", "never"),
    ("yes", "no"),
)


def find_known_scale(answers: Collection[str]) -> tuple[str, ...] | None:
    """Return the first scale, in lower case, that contains all of `answers`."""
    words = {normalize_text(answer) for answer in answers}
    return next((scale for scale in _SCALES if words.issubset(scale)), None)
