"""Small inputs that would exhaust memory or CPU time, run in a process with limits on both."""

import resource
import subprocess
from zipfile import ZipFile

import openpyxl
import pytest

import doxa
from testkit.processes import DOXA

MAX_BYTES, MAX_CPU_SECONDS = 600_000_000, 30
QUESTION_TEMPLATE = (
    "{{ question }}{% for letter, option in options %}{{ letter }}. {{ option }}{% endfor %}"
)
ODS_CONTENT = """<office:document-content xmlns:office="{0}:office:1.0" xmlns:table="{0}:table:1.0">
<office:body><office:spreadsheet><table:table table:name="a">
<table:table-row><table:table-cell office:value-type="float" office:value="1"/></table:table-row>
<table:table-row table:number-rows-repeated="999998"><table:table-cell/></table:table-row>
<table:table-row><table:table-cell table:number-columns-repeated="99"/>
<table:table-cell office:value-type="float" office:value="1"/></table:table-row>
</table:table></office:spreadsheet></office:body></office:document-content>
""".format("urn:oasis:names:tc:opendocument:xmlns")


def run_expecting_input_error(*arguments):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))

    command = [*DOXA, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=set_limits)
    assert process.returncode == 2, process.stderr
    return process.stderr


@pytest.mark.parametrize("distant_cell", ["CV1000000", "Z1048576", "XFD5000"])
def test_sparse_xlsx_workbook_is_rejected(tmp_path, distant_cell):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active[distant_cell] = "q"
    workbook.save(path := tmp_path / "poll.xlsx")
    assert "almost empty" in run_expecting_input_error(
        "import", "microdata", path, "--questions", "q", "-o", tmp_path
    )


def test_sparse_ods_workbook_is_rejected(tmp_path):
    with ZipFile(path := tmp_path / "poll.ods", "w") as archive:
        archive.writestr("content.xml", ODS_CONTENT)
    message = run_expecting_input_error(
        "import", "microdata", path, "--questions", "q", "-o", tmp_path
    )
    assert "1,000,000 rows and 100 columns" in message


def test_formatted_empty_cell_does_not_extend_a_sheet(cli, tmp_path):
    workbook = openpyxl.Workbook()
    for value in ("q", "Yes", "No"):
        workbook.active.append([value])
    workbook.active["CV1000000"].number_format = "0.0"
    workbook.save(path := tmp_path / "poll.xlsx")
    assert cli("import", "microdata", path, "--questions", "q", "-o", tmp_path).status == 0


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "loop"),
        ("{% for a in question %}" * 9 + "{% endfor %}" * 9, "loop"),
        ("{{ 'x' * 10**10 }}", "over the limit"),
        ("{{ 9**(9**6) }}", "over the limit"),
        ("{{ 'x'|center(9999999999) }}{{ '%9999999999s' % 1 }}", "over the limit"),
        ("{% set a = question %}" + "{% set a = a ~ a %}" * 60, "over the limit"),
        ("{% for a in range(9999) %}{{ 'x' * 999999 }}{% endfor %}", "over the limit"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "too deeply"),
        (
            "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}"
            "{{ f(60) }}",
            "loop",
        ),
    ],
)
def test_template_that_exceeds_a_limit_is_rejected(study, template, cause):
    message = run_expecting_input_error(
        "plan", study(top={"templates": {"question": QUESTION_TEMPLATE + template}})
    )
    assert "templates.question: " in message
    assert cause in message


def test_ordinary_templates_are_within_the_limits(study, simulator):
    template = (
        "{% macro rule(n) %}{{ '-' * n }}{% endmacro %}{{ question|trim ~ '\n' }}{{ rule(9) }}\n"
        "{% for letter, option in options if option %}{{ letter }}. {{ option }}"
        "{{ ' (of %d)' % loop.length if loop.last }}\n{% endfor %}"
    )
    result = doxa.run(study(samples=1, top={"templates": {"question": template}}))
    assert result.run.status == "complete"
