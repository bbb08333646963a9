import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from doxa_core.domain.question import Option, Question, Reference, Role
from doxa_core.errors import InputError
from doxa_core.formats.banks.loader import read_banks
from doxa_core.formats.writers import format_bank_csv

FAST_SETTINGS = settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
TOPLINE_CSV = """\
Question,Wording,Group,Answer,Percent,Sample size,Source URL,Year,Country
trust,Do you trust it?,,Yes,45%,"1,002",https://example.org/r,2023,Norway
trust,,,No,55%,,,,
trust,,age=18-29,Yes,60%,,,,
trust,,age=18-29,No,40%,,,,
code,Pick a code: any.,,01,10%,"1,002",https://example.org/r,2023,Norway
code,,,None,90%,,,,
"""
TOPLINE_YAML = """\
source_url: https://example.org/r
year: 2023
country: Norway
n: 1,002
questions:
  - question: trust
    wording: Do you trust it?
    options: {Yes: 45%, No: 55%}
    groups:
      - group: age=18-29
        options: {Yes: 60%, No: 40%}
  - question: code
    text: "Pick a code: any."
    options:
      - {option: 01, share: 10%}
      - {option: None, share: 90%}
"""


@pytest.fixture
def load_bank(tmp_path):
    def write_and_load(text, name="bank.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_banks([tmp_path / name])

    return write_and_load


def test_csv_and_yaml_banks_load_with_the_same_metadata(load_bank):
    bank = load_bank(TOPLINE_CSV)
    info, trust = bank.datasets["bank"], bank.questions[0]
    assert (info.source_url, info.year, info.country) == ("https://example.org/r", 2023, "Norway")
    assert (trust.text, trust.wave) == ("Do you trust it?", "2023")
    assert trust.references == {
        "": Reference(shares=(0.45, 0.55), n=1002),
        "age=18-29": Reference(shares=(0.6, 0.4)),
    }
    assert load_bank(TOPLINE_YAML, "bank.yaml") == bank


def test_each_report_that_a_bank_cites_is_a_dataset(load_bank):
    bank = load_bank(TOPLINE_CSV.replace("org/r,2023,Norway\ncode", "org/s,2019,Chile\ncode"))
    assert [bank.datasets[question.dataset].country for question in bank.questions] == [
        "Norway",
        "Chile",
    ]


def test_waves_of_one_survey_share_a_dataset(load_bank):
    bank = load_bank(TOPLINE_CSV.replace("2023", "2019", 1))
    assert [(question.dataset, question.wave) for question in bank.questions] == [
        ("bank", "2019"),
        ("bank", "2023"),
    ]


def test_sidecar_toml_file_supplies_metadata(load_bank, tmp_path):
    (tmp_path / "bank.toml").write_text('dataset = "poll"\nverbatim = true\n')
    info = load_bank(TOPLINE_CSV).datasets["poll"]
    assert (info.verbatim, info.country) == (True, "Norway")


def test_conflicting_metadata_for_one_dataset_is_rejected(tmp_path):
    for name, tier in (("a", "full"), ("b", "gated")):
        (tmp_path / f"{name}.csv").write_text(f"question,text,option\n{name},?,x\n{name},,y\n")
        (tmp_path / f"{name}.toml").write_text(f'dataset = "d"\nredistribution = "{tier}"\n')
    with pytest.raises(InputError, match="two values of redistribution"):
        read_banks([tmp_path / "a.csv", tmp_path / "b.csv"])


def test_counts_give_shares_and_n_under_merged_cells(load_bank):
    [question] = load_bank("question,text,option,count\nq,?,a,30\n,,b,10\n").questions
    assert question.references[""] == Reference(shares=(0.75, 0.25), counts=(30, 10), n=40)


def test_shares_are_rescaled_to_exclude_refusals(load_bank):
    [question] = load_bank(
        "question,text,option,share,refusal_rate\nq,?,a,60%,20%\nq,,b,20%\n"
    ).questions
    assert question.references[""].shares == pytest.approx((0.75, 0.25))


def test_group_names_are_case_insensitive(load_bank):
    bank = load_bank("question,text,group,option,count\nq,?,Sex = Male,a,1\nq,,sex=male,b,3\n")
    assert list(bank.questions[0].references) == ["sex=Male"]


def test_positions_roles_and_universe_are_parsed(load_bank):
    [question] = load_bank(
        "question,text,option,position,role,universe\n"
        "q,?,Good,1,Favorable,Employed=yes\nq,,Bad,2,critical,\nq,,Unsure,,non-answer,\n"
    ).questions
    assert question.universe == "employed=yes"
    assert [(option.position, option.role) for option in question.options] == [
        (1, Role.FAVOURABLE),
        (2, Role.CRITICAL),
        (None, Role.NONANSWER),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("wording:", "wordng:", "line 6: unknown key 'wordng'"),
        ("No: 55%", "Yes: 55%", "line 8: is not valid YAML: 'Yes' appears twice"),
        ("No: 55%", "No: 25%", "line 6: the shares of question 'trust' add up to 70"),
        ('"Pick a code: any."', "Pick a code: any.", "line 13: is not valid YAML"),
        ("- question: code\n    text", "- text", "line 12: this question has no key"),
        ("question: code", "question: trust", "duplicate key"),
        ("year: 2023", "year: last", "year: should be a valid integer"),
        (TOPLINE_YAML, "", "expected lines of `key: value`"),
    ],
)
def test_yaml_errors_include_their_location(load_bank, old, new, message):
    with pytest.raises(InputError) as raised:
        load_bank(TOPLINE_YAML.replace(old, new), "bank.yml")
    assert message in str(raised.value)


cell_texts = st.text("=+-@'\",;\t\n a1é", min_size=1, max_size=6).filter(
    lambda text: text == text.strip()
)


@FAST_SETTINGS
@given(
    key=cell_texts,
    text=cell_texts,
    options=st.lists(cell_texts, min_size=2, max_size=2, unique=True),
)
def test_bank_csv_escapes_formulas_and_round_trips(load_bank, key, text, options):
    question = Question(
        key=key,
        text=text,
        options=[Option(text=option, position=index) for index, option in enumerate(options)],
        references={"": Reference(shares=(0.25, 0.75), counts=(1, 3), n=4, refusal_rate=0)},
        dataset="d",
    )
    csv_text = format_bank_csv([question])
    cells = [cell for row in csv.reader(io.StringIO(csv_text)) for cell in row]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert load_bank(csv_text).questions == (question,)


@FAST_SETTINGS
@given(st.data())
def test_corrupted_bank_is_rejected_or_has_normalized_shares(load_bank, data):
    name, text = data.draw(st.sampled_from([("b.csv", TOPLINE_CSV), ("b.yaml", TOPLINE_YAML)]))
    start = data.draw(st.integers(0, len(text)))
    corruption = data.draw(st.text('",;:\n\0%-.e09 [{*&', max_size=4))
    try:
        bank = load_bank(
            text[:start] + corruption + text[start + data.draw(st.integers(0, 9)) :], name
        )
    except InputError:
        return
    for question in bank.questions:
        assert all(
            sum(reference.shares) == pytest.approx(1) for reference in question.references.values()
        )
