"""Banks, personas and microdata give the same result in every file format variant."""

import csv
import io
import re

import openpyxl
import pytest

import doxa
from doxa.importers.microdata.importer import ImportOptions, import_microdata
from doxa_core.errors import InputError
from doxa_core.formats import file_input
from doxa_core.formats.banks.loader import read_banks
from doxa_core.formats.panels.loader import read_personas

BANK = [
    ["question", "text", "option", "share", "n", "refusal_rate"],
    ["pet", 'Which "pet", if any; for a café?', "None", 0.455, 1234, 0.05],
    ["pet", "", "NA", 0.345, 1234, 0.05],
    ["pet", "", "No", 0.15, 1234, 0.05],
    ["pet", "", "01", 0.05, 1234, 0.05],
    ["tea", "Tea’s ready.\nWant some?", "Yes", 0.5, 80, 0.025],
    ["tea", "", "No", 0.5, 80, 0.025],
]
PERSONAS = [
    ["persona", "weight", "age_band", "description"],
    ["01", 0.125, "18-29", "A nurse, in Orléans."],
    ["NA", 1.375, "None", "A driver; retired."],
]
MICRODATA = [
    ["the_weight", "age", "pet"],
    [1.125, 33, "None"],
    [0.5, 64, "NA"],
    [2.25, 70, "No"],
    [0.75, 21, "01"],
    [1, 45, "Café, with cats"],
]


def load_microdata(path):
    imported = import_microdata(ImportOptions(path, ["pet"], ["age"], "the_weight"))
    return imported.questions, imported.personas


FILE_KINDS = {
    "bank": (BANK, lambda path: read_banks([path])),
    "personas": (PERSONAS, read_personas),
    "microdata": (MICRODATA, load_microdata),
}


def format_rows(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def map_floats(rows, transform):
    return [[transform(cell) if isinstance(cell, float) else cell for cell in row] for row in rows]


def use_decimal_commas(rows):
    return map_floats(rows, lambda number: str(number).replace(".", ","))


def map_header(rows, transform):
    return [[transform(name) for name in rows[0]], *rows[1:]]


VARIANTS = {
    "byte-order mark": lambda rows: format_rows(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: format_rows(rows, delimiter="\t").encode("utf-16"),
    "UTF-16, big-endian": lambda rows: ("\ufeff" + format_rows(rows)).encode("utf-16-be"),
    "Windows-1252": lambda rows: format_rows(rows).encode("cp1252"),
    "CRLF": lambda rows: format_rows(rows).replace("\n", "\r\n"),
    "no last newline": lambda rows: format_rows(rows).rstrip(),
    "semicolons": lambda rows: format_rows(rows, delimiter=";"),
    "semicolons, decimal commas": lambda rows: format_rows(use_decimal_commas(rows), delimiter=";"),
    "quoted decimal commas": lambda rows: format_rows(use_decimal_commas(rows)),
    "all quoted, semicolons": lambda rows: format_rows(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "sep line": lambda rows: "sep=;\n" + format_rows(rows, delimiter=";"),
    "headers in capitals": lambda rows: format_rows(map_header(rows, str.upper)),
    "headers with spaces": lambda rows: format_rows(
        map_header(rows, lambda name: f" {name.replace('_', ' ')} ")
    ),
    "title": lambda rows: format_rows([["Survey, 2024"], [rows[0][0]], [], *rows]),
    "empty rows": lambda rows: format_rows([*rows[:2], [], [""] * 4, *rows[2:], [], []]),
    "empty columns": lambda rows: format_rows([["", *row, "", ""] for row in rows]),
    "header repeated": lambda rows: format_rows([*rows[:2], rows[0], *rows[2:]]),
    "pasted from a chat": lambda rows: f"```csv\n{format_rows(rows)}```\n",
    "columns in another order": lambda rows: format_rows([row[::-1] for row in rows]),
}


@pytest.fixture
def write_table(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", FILE_KINDS)
def test_variant_loads_like_the_canonical_file(write_table, kind, variant):
    rows, read = FILE_KINDS[kind]
    canonical = read(write_table(format_rows(rows)))
    assert read(write_table(VARIANTS[variant](rows))) == canonical


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_workbook_loads_like_the_canonical_file(write_table, tmp_path, kind):
    rows, read = FILE_KINDS[kind]
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes come first"])
    sheet = workbook.create_sheet("Data")
    for row in [["A title"], [], *rows]:
        sheet.append(row)
    workbook.save(tmp_path / "table.xlsx")
    assert read(tmp_path / "table.xlsx") == read(write_table(format_rows(rows)))


def test_canonical_files_load_without_type_coercion(write_table):
    pet, tea = read_banks([write_table(format_rows(BANK))]).questions
    assert pet.option_texts == ("None", "NA", "No", "01")
    assert pet.references[""].shares == pytest.approx((0.455, 0.345, 0.15, 0.05))
    assert (pet.references[""].n, pet.references[""].refusal_rate) == (1234, 0.05)
    assert (pet.text, tea.text) == (BANK[1][1], BANK[5][1])
    personas = read_personas(write_table(format_rows(PERSONAS)))
    assert [
        (persona.key, persona.weight, persona.attributes["age_band"]) for persona in personas
    ] == [
        ("01", 0.125, "18-29"),
        ("NA", 1.375, "None"),
    ]
    [question], _ = load_microdata(write_table(format_rows(MICRODATA)))
    assert question.option_texts == ("01", "Café, with cats", "NA", "No", "None")


@pytest.mark.parametrize("spelling", ["{:g}%", "{:g} %", "{:g}"])
def test_percentages_are_parsed_as_fractions(write_table, spelling):
    canonical = read_banks([write_table(format_rows(BANK))]).questions
    actual = read_banks(
        [write_table(format_rows(map_floats(BANK, lambda share: spelling.format(100 * share))))]
    ).questions
    for question, expected in zip(actual, canonical, strict=True):
        assert question.references[""].shares == pytest.approx(expected.references[""].shares)
        assert question.references[""].refusal_rate == expected.references[""].refusal_rate


@pytest.mark.parametrize("share", ["33", "33%", "0.33", "33.67"])
def test_shares_that_add_to_99_or_101_are_rescaled(write_table, share):
    rows = [
        ["question", "text", "option", "share"],
        *(["q", "?", option, share] for option in "abc"),
    ]
    [question] = read_banks([write_table(format_rows(rows))]).questions
    assert question.references[""].shares == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize("n", ["1,234", "1.234", "1 234", "1'234", "1234.0"])
def test_sample_size_accepts_thousands_separators(write_table, n):
    rows = [[n if cell == 1234 else cell for cell in row] for row in BANK]
    assert (
        read_banks([write_table(format_rows(rows, delimiter=";"))]).questions[0].references[""].n
        == 1234
    )


def test_ambiguous_weight_is_rejected(write_table):
    with pytest.raises(InputError, match=re.escape("line 2: weight '1.250' may have decimals or")):
        read_personas(write_table("persona;weight;sex\na;1.250;male\nb;900;female\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("detection_bytes", range(100, 108, 2))
def test_large_file_is_decoded_wherever_the_detection_window_ends(
    write_table, monkeypatch, encoding, detection_bytes
):
    monkeypatch.setattr(file_input, "_DETECTION_BYTES", detection_bytes)
    path = write_table(f"persona,description\nab,{'é’' * 60}\nc,d\n".encode(encoding))
    assert read_personas(path)[0].description == "é’" * 60


def test_encoding_change_after_the_detection_window_is_reported(write_table, monkeypatch):
    monkeypatch.setattr(file_input, "_DETECTION_BYTES", 100)
    rows = [
        ["persona", "description"],
        *([index, "plain"] for index in range(2000)),
        ["last", "café"],
    ]
    with pytest.raises(InputError, match="is not utf-8 throughout"):
        read_personas(write_table(format_rows(rows).encode("cp1252")))


def test_group_names_ignore_whitespace_differences(study):
    path = study(personas=2)
    spellings = {"q0": "New York", "q1": "new  york"}
    rows = [
        [key, f"{key}?", f"city={city}" if city else "", option, 0.5]
        for key, spelling in spellings.items()
        for city in ("", spelling)
        for option in ("Yes", "No")
    ]
    header = ["question", "text", "group", "option", "share"]
    path.with_name("bank.csv").write_text(format_rows([header, *rows]))
    personas = "persona,city\nann,New\u00a0York\nbob,Boston\n"
    path.with_name("personas.csv").write_text(personas, "utf-8")

    result = doxa.run(path)

    assert result.panel.personas_by_group == {"city=New York": 1, "city=Boston": 1}
