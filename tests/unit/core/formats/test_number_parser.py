import pytest

from doxa_core.formats.tabular.number_parser import parse_numeric_code, scale_to_fraction


@pytest.mark.parametrize(("code", "expected"), [("01", 1), ("-9", -9), ("1,250", 1.25)])
def test_numeric_code_has_no_thousands_separator(code, expected):
    assert parse_numeric_code(code) == expected


@pytest.mark.parametrize("code", ["", "NA", "+1", "1e3", "45%", "1 000", "1,234.5"])
def test_other_text_is_not_a_numeric_code(code):
    assert parse_numeric_code(code) is None


@pytest.mark.parametrize(
    ("cell", "default_scale", "expected"),
    [("45%", 1, 0.45), ("45%", 100, 0.45), ("45", 100, 0.45), ("45", 1, 45)],
)
def test_percent_sign_overrides_the_default_scale(cell, default_scale, expected):
    assert scale_to_fraction(45, cell, default_scale) == expected
