import pytest

from doxa.importers.microdata.missing_values import MissingReason, classify_missing_label


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Don’t know/Refused (VOL.)", MissingReason.REFUSED),
        ("Do not Know/Cannot Choose", MissingReason.REFUSED),
        ("Prefer not to say", MissingReason.REFUSED),
        ("Missing; Unknown", MissingReason.NOT_ASKED),
        ("Inapplicable", MissingReason.NOT_ASKED),
        ("Inappropriate", None),
        ("Don't know enough people", None),
        ("Refused a loan", None),
        ("Volunteered", None),
        ("Not sure", None),
    ],
)
def test_label_classification(label, expected):
    assert classify_missing_label(label) is expected


@pytest.mark.parametrize(
    "label",
    [
        *("[VOL. - DO NOT READ] Don't Know/Refused", "[VOL. DO NOT READ] Neither", "Refuses"),
        *("Neither {VOL in video and phone}", "depends (phone mode only, volunteered)"),
        *("Don't know / Haven’t heard enough", "Not sure/Refused", "Other/DK", "do_not_know"),
        *("NA", "DK,NA,IAP", "DK/Ref-no lean", "dk  98", "CAN T CHOOSE", "Not stated"),
        *("No sabe / No responde", "NS/NC", "Weiß nicht", "Ne sait pas", "I'd rather not say"),
    ],
)
def test_refusal_labels(label):
    assert classify_missing_label(label) is MissingReason.REFUSED


@pytest.mark.parametrize(
    "label",
    ["N/A", "Not applicable - no job", "Valid skip", "Inap. (not 1 in q1)", "Missing data"],
)
def test_not_asked_labels(label):
    assert classify_missing_label(label) is MissingReason.NOT_ASKED


@pytest.mark.parametrize(
    "label",
    [
        *("DK (Demokratikus Koalíció)", "DK - Denmark", "Declined", "Refuse workers"),
        *("Baptist, don't know which", "Agnostic (Do not know if there is a God)"),
        *("Independent/Refused", "Unfamiliar (N/A)", "Volunteer work", "Na h-Eileanan an Iar"),
    ],
)
def test_answers_that_resemble_missing_labels(label):
    assert classify_missing_label(label) is None
