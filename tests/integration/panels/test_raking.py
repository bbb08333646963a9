"""Panels that are raked to margins or sampled from them."""

from collections import Counter

import numpy as np
import pytest

import doxa
from doxa_core.domain.persona import Persona
from doxa_core.domain.raking import rake_weights, sample_personas
from doxa_core.formats.panels.margins import read_margins
from doxa_core.formats.study_loader import read_study
from testkit.gss import load_margins_and_respondents
from testkit.paths import GSS_EXAMPLE, requires_real_data

MARGINS = "attribute,value,share\nsex,male,0.4\nsex,female,0.6\nage,young,0.3\nage,old,0.7\n"
PERSONAS = "persona,sex,age\na,male,young\nb,male,old\nc,female,young\nd,female,old\n"
RAKED_PANEL = {"file": "people.csv", "margins": "margins.csv"}
SAMPLED_PANEL = {"margins": "margins.csv", "size": 20, "seed": 1}


@pytest.fixture
def raked_study(study):
    def write_study(panel=RAKED_PANEL, margins=MARGINS, personas=PERSONAS):
        path = study(top={"panel": panel}, questions=2, samples=2)
        path.with_name("margins.csv").write_text(margins)
        path.with_name("people.csv").write_text(personas)
        return path

    return write_study


def compute_max_margin_error(personas, margins):
    weights = [persona.weight for persona in personas]
    return max(
        abs(
            np.average([member.attributes[name] == value for member in personas], weights=weights)
            - share
        )
        for name, shares in margins.items()
        for value, share in shares.items()
    )


def load_weights(path):
    return [persona.weight for persona in read_study(path).panel.personas]


def test_raked_weights_and_their_design_effect_are_reported(raked_study):
    path = raked_study()
    assert load_weights(path) == pytest.approx([0.48, 1.12, 0.72, 1.68])
    weighting = doxa.run(path).protocol.weighting
    assert weighting.design_effect == pytest.approx(1.04 * 1.16)
    assert weighting.effective_personas == pytest.approx(4 / (1.04 * 1.16))
    assert [margin.share for margin in weighting.margins] == pytest.approx([0.4, 0.6, 0.3, 0.7])


def test_raking_keeps_the_associations_in_the_personas_own_weights(raked_study):
    rows = "a,male,young,6\nb,male,old,1\nc,female,young,1\nd,female,old,1\n"
    a, b, c, d = load_weights(raked_study(personas=f"persona,sex,age,weight\n{rows}"))
    assert (a * d / (b * c), a + b, a + c) == pytest.approx((6, 1.6, 1.2))


def test_new_margins_for_the_same_personas_request_no_samples(raked_study, simulator):
    first = doxa.run(raked_study())
    calls = simulator.bill.calls
    again = doxa.run(raked_study(margins=MARGINS.replace("0.4", "0.1").replace("0.6", "0.9")))
    assert (again.run.id, simulator.bill.calls) == (first.run.id, calls)
    assert again.protocol.weighting.margins[0].share == pytest.approx(0.1)


@requires_real_data
def test_the_unweighted_gss_respondents_rake_to_its_six_weighted_margins():
    margins, respondents = load_margins_and_respondents()
    assert compute_max_margin_error(respondents, margins) > 0.03
    assert compute_max_margin_error(rake_weights(respondents, margins), margins) < 1e-6


@pytest.mark.parametrize("size", [12, 50, 1001])
def test_sampled_panel_has_its_size_and_meets_the_margins(size):
    margins = read_margins(GSS_EXAMPLE / "margins.csv")
    personas = rake_weights(sample_personas(margins, size, seed=1), margins)
    assert len({persona.key for persona in personas}) == size
    assert compute_max_margin_error(personas, margins) < 1e-6


def test_sampled_panel_is_pinned_because_a_change_would_repeat_every_run():
    margins = {"x": {"a": 0.5, "b": 0.3, "c": 0.2}, "y": {"a": 0.5, "b": 0.5}}
    reversed_margins = {name: dict(reversed(margins[name].items())) for name in reversed(margins)}

    def format_sample(margins, seed):
        return " ".join(
            "".join(persona.attributes.values()) for persona in sample_personas(margins, 10, seed)
        )

    assert (
        format_sample(margins, 1)
        == format_sample(reversed_margins, 1)
        == "ca ba cb ab aa ab ba ba ab ab"
    )
    assert format_sample(margins, 2) != format_sample(margins, 1)


def test_rare_values_get_a_persona_and_absent_ones_none():
    margins = {"x": {"most": 0.98, "few": 0.01, "fewer": 0.01, "none": 0.0}}
    personas = rake_weights(sample_personas(margins, 5, 0), margins)
    assert Counter(persona.attributes["x"] for persona in personas) == {
        "most": 3,
        "few": 1,
        "fewer": 1,
    }
    assert compute_max_margin_error(personas, margins) < 1e-9


def test_a_value_with_no_share_leaves_its_personas_no_weight():
    personas = [Persona(key=value, attributes={"x": value}) for value in "ab"]
    assert [persona.weight for persona in rake_weights(personas, {"x": {"a": 1.0, "b": 0.0}})] == [
        2,
        0,
    ]


@pytest.mark.parametrize(
    "margins",
    [
        "Attribute;Value;Share\nSex;Male;40,0%\n;Female;60,0%\nAge;young;30%\n;old;70%\n",
        "attribute,value,percent\nage,old,70\nsex,female,60\nage,young,30\nsex,male,40\n",
    ],
)
def test_alternative_margin_formats_give_the_same_weights(raked_study, margins):
    assert load_weights(raked_study(margins=margins)) == pytest.approx([0.48, 1.12, 0.72, 1.68])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"personas": PERSONAS.replace("young", "old")}, "'age=young': 30.0% cannot be met"),
        ({"personas": "persona,sex,age\na,male,young\nd,female,old\n"}, "margin 'sex="),
        ({"personas": PERSONAS + "e,other,old\n"}, "persona 'e' is 'other', which has no share"),
        ({"personas": PERSONAS + "e,,old\n"}, "'sex': persona 'e' has no value"),
        ({"margins": MARGINS + "region,north,1\n"}, "'region': no persona has this attribute"),
        ({"margins": MARGINS.replace("0.7", "0.5")}, "'age': its shares add up to 0.8"),
        ({"margins": MARGINS + "sex,MALE,0\n"}, "line 6: sex=MALE is on line 2 too"),
        ({"margins": MARGINS + "sex,other,\n"}, "line 6: a cell is empty"),
        ({"margins": "attribute,value,share\n"}, "has no margin"),
        ({"panel": SAMPLED_PANEL | {"size": 1}}, "Raise panel.size"),
        ({"panel": SAMPLED_PANEL | {"size": 100_001}}, "panel.size"),
        ({"panel": {"margins": "margins.csv"}}, "or a size"),
        ({"panel": RAKED_PANEL | {"size": 5}}, "or a size"),
        ({"panel": {"size": 5}}, "Add margins"),
        ({"panel": {"margins": "margins.csv", "groups": ["sex"]}}, "Remove them"),
    ],
)
def test_unmatchable_panel_is_rejected_with_its_cause(cli, raked_study, change, message):
    completed = cli("plan", raked_study(**change))
    assert completed.status == 2
    assert message in completed.err
