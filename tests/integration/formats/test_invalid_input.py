"""An invalid study exits 2 before any call, reporting the file, the location and the fix."""

import pytest

from doxa_core.formats.banks import loader as bank_loader
from doxa_core.formats.panels import loader as panel_loader
from doxa_core.formats.study_loader import apply_overrides, read_study

FILES = {
    "study.toml": """\
bank = "bank.csv"
samples = 2
[panel]
file = "personas.csv"
[model]
name = "simulated/demo"
""",
    "bank.csv": """\
question,text,group,option,share,n,role
q1,Tea?,,Yes,0.6,100,
q1,,,No,0.4,100,
q2,Coffee?,,Yes,70,,
q2,,,No,30,,
""",
    "bank.toml": "verbatim = true\n",
    "personas.csv": "persona,weight,height\nann,1,tall\nbob,2,short\n",
}


@pytest.fixture
def write_study(tmp_path):
    def write(modified_file=None, old="", new=""):
        for name, text in FILES.items():
            assert name != modified_file or old in text
            (tmp_path / name).write_text(text.replace(old, new) if name == modified_file else text)
        return tmp_path / "study.toml"

    return write


@pytest.mark.parametrize(
    ("file", "old", "new", "location", "fix"),
    [
        ("study.toml", "samples", "sampels", "sampels", "Did you mean 'samples'?"),
        ("study.toml", "name =", "nmae =", "model.nmae", "Did you mean 'name'?"),
        ("study.toml", "[model]", "[model]\nsamples = 3", "model.samples", "Move it to the top"),
        ("study.toml", "samples", "temperature", "temperature", "Move it under [model]"),
        ("study.toml", "= 2", '= "2"', "samples", "without quotes"),
        ("study.toml", "= 2", "= 0", "samples", "greater than or equal to 1"),
        ("study.toml", '"bank.csv"', "“bank.csv”", "line 1", "straight quotes"),
        ("study.toml", 'bank = "bank.csv"', "", "bank", "Add it"),
        ("study.toml", '"bank.csv"', "[3]", "bank.0", "in quotes"),
        ("study.toml", "simulated/demo", "demo", "model.name", "provider/model"),
        ("study.toml", 'file = "personas.csv"', 'groups = "sex"', "panel.groups", "brackets"),
        ("study.toml", 'file = "personas.csv"', 'groups = ["sex"]', "panel.groups", "Add a group"),
        ("bank.toml", "verbatim", "verbatum", "verbatum", "Did you mean 'verbatim'?"),
        ("bank.csv", "q2", "q1", "line 4", "use a new key"),
        ("bank.csv", "q2,Coffee?,,Yes", "q1,Tea?,,Yes", "line 4", "duplicate of line 2"),
        ("bank.csv", "0.4", "0.3", "line 2", "add up to 0.9, not 1 or 100%. Correct"),
        ("bank.csv", "0.4", "", "line 3", "Write 0 if nobody"),
        ("bank.csv", "0.4", "-0.4", "line 3", "Write 0 or more"),
        ("bank.csv", "0.4", "nan", "line 3", "is not a number"),
        ("bank.csv", "0.4,100", "0.4,40", "line 3", "'count' column"),
        ("bank.csv", "0.4,100,", "0.4,100,bad", "line 3", "Use one of: favourable"),
        ("bank.csv", "share", "shares", "column 'shares'", "Did you mean 'share'?"),
        ("bank.csv", "option", "options", "header", "The nearest is 'options'"),
        ("bank.csv", ",role", ",N", "header", "Keep one"),
        ("bank.csv", "Tea?", "", "line 2", "Write it on one of its rows"),
        ("bank.csv", "Tea?", '"Tea?', "line 2", "Close each opening quote"),
        ("bank.csv", "Tea?", "Tea, milk, or both?", "line 2", "put quotes around"),
        ("bank.csv", "Tea?,", "Tea?,women", "line 2", "attribute=value"),
        ("bank.csv", "q2,,,No,30,,\n", "", "line 4", "Write 2 or more"),
        ("bank.csv", "No,30,,\n", "No,30\nq2,,,Total,100\n", "line 6", "Delete the row"),
        ("personas.csv", "bob", "ann", "line 3", "another name"),
        ("personas.csv", "bob", "Total", "line 3", "Delete or rename"),
        ("personas.csv", "2,short", ",short", "line 3", "Give every persona a weight"),
        ("personas.csv", "2,short", "2,", "line 3", "no description or attribute"),
        ("personas.csv", "weight", "wieght", "column 'wieght'", "Did you mean 'weight'?"),
    ],
)
def test_invalid_input_is_reported_before_any_call(
    cli, simulator, write_study, file, old, new, location, fix
):
    result = cli("run", write_study(file, old, new))
    assert result.status == 2
    assert [part for part in (file, location, fix) if part not in result.err] == [], result.err
    assert simulator.bill.calls == 0


def test_valid_files_run(cli, simulator, write_study):
    assert cli("run", write_study()).status == 0
    assert simulator.bill.calls > 0


@pytest.mark.parametrize("name", ["absent.csv", ".", "~nobody-here/b.csv", "a\\u0000b"])
def test_unreadable_bank_path_is_reported(cli, write_study, name):
    result = cli("plan", write_study("study.toml", "bank.csv", name))
    assert (result.status, "Check the path" in result.err) == (2, True)


@pytest.mark.parametrize("name", ["b.csv", "b.xlsx", "b.yaml"])
@pytest.mark.parametrize("content", [b"", b"PK\3\4" + bytes(range(256)), b"[" * 600])
def test_file_with_the_wrong_format_is_rejected(cli, write_study, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    result = cli("plan", write_study("study.toml", "bank.csv", name))
    assert (result.status, name in result.err) == (2, True)


@pytest.mark.parametrize(
    ("module", "limit", "file", "line"),
    [
        (bank_loader, "MAX_QUESTIONS", "bank.csv", 4),
        (bank_loader, "MAX_OPTIONS", "bank.csv", 3),
        (panel_loader, "MAX_PERSONAS", "personas.csv", 3),
    ],
)
def test_loading_stops_at_the_row_that_exceeds_a_limit(
    cli, write_study, monkeypatch, module, limit, file, line
):
    monkeypatch.setattr(module, limit, 1)
    result = cli("plan", write_study(file, FILES[file], FILES[file] + '"never read'))
    assert (result.status, f"{file}, line {line}:" in result.err) == (2, True)


def test_height_column_is_not_a_misspelled_weight(write_study):
    study = read_study(write_study("personas.csv", "weight", "age"))
    assert study.panel.personas[0].description == "Age: 1. Height: tall."


def test_persona_with_no_description_is_described_by_its_attributes(write_study):
    study = read_study(write_study("personas.csv", "height", "height,description"))
    assert study.panel.personas[0].description == "Height: tall."


def test_model_override_clears_prices_and_base_url(write_study):
    extra = '[model]\nprices = { input = 1, output = 2 }\nbase_url = "http://127.0.0.1:1/v1"'
    study = read_study(write_study("study.toml", "[model]", extra))
    assert apply_overrides(study, "simulated/demo").model == study.model
    other = apply_overrides(study, "openai/gpt-5.4-mini", 7)
    assert (other.model.prices, other.model.base_url, other.samples_per_cell) == (None, None, 7)
