"""Runs every command and Python example in the manual that needs no key or Docker."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import httpx
import pandas as pd
import pyreadstat
import pytest

import doxa
from testkit.paths import ROOT, require_real_data
from testkit.processes import accepts_connections, reserve_port, wait_until
from testkit.studies import write_study

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("examples/*/README.md")]
CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAID_MODEL = re.compile(r"^(OPENAI_API_KEY=\S+ )?(.venv/bin/)?|(?<=--model )(openai|anthropic)/")
THIRD_PARTY_FILES = {
    "respondents.csv": "gss2024/respondents.csv",
    "analyze-table.csv": "ntia/analyze-table.csv",
    "coinsph.csv": "reviews/coinsph.csv",
    "exports/": "reviews",
}


def get_page_id(page):
    return str(page.relative_to(ROOT))


def write_table(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def write_surveys(directory):
    """Write synthetic data in each layout that the manual imports."""
    respondents = pd.DataFrame(
        {"wt": 1.0, "trust": [1, 2] * 30, "happy": [1, 2, 2] * 20, "sex": [1, 1, 2, 2] * 15}
    ).assign(age=range(20, 80))
    labels = {name: {1: "Yes", 2: "No"} for name in ("trust", "happy")}
    labels["sex"] = {1: "Male", 2: "Female"}
    pyreadstat.write_sav(respondents, directory / "survey.sav", variable_value_labels=labels)

    wave = directory / "human_resp/American_Trends_Panel_W1"
    info = ["key", "question", "references", "option_ordinal"], ["Q", "So?", ["Yes", "No"], [1, 2]]
    groups = ["SEX", "AGE", "POLPARTY"]
    write_table(wave / "info.csv", *info)
    write_table(wave / "metadata.csv", ["key", "options"], *([name, ["a", "b"]] for name in groups))
    people = ["Yes", *"aaa", 1], ["No", *"bbb", 1]
    write_table(wave / "responses.csv", ["Q", *groups, "WEIGHT_W1"], *people)

    row = {"qkey": "Q_W1", "attribute": "SEX", "group": "Male", "responses": [0.5, 0.5]}
    row |= {
        "refusal_rate": 0,
        "ordinal": [1, 2],
        "question": "So?",
        "options": ["Y", "N", "Refused"],
    }
    (directory / "subpop_eval.jsonl").write_text(json.dumps(row))
    selections = "defaultdict(<class 'list'>, {'Japan': [0.4, 0.6]})"
    header = ["question", "selections", "options", "source"]
    write_table(directory / "global_opinions.csv", header, ["So?", selections, ["Y", "N"], "GAS"])


@pytest.fixture
def workspace(cli, inspector, tmp_path, monkeypatch):
    """Create the files that the examples name. Return real run ids by their placeholders."""
    directory = tmp_path / "work"
    write_study(directory, questions=12, personas=3, samples=30, prices={"input": 1, "output": 4})
    monkeypatch.chdir(directory)
    shutil.copytree(ROOT / "examples", "examples")
    write_surveys(directory)
    bank = Path("bank.csv").read_text()
    for number, name in enumerate(("concept_a", "concept_b")):
        bank = bank.replace(f"q{number},", f"{name},")
    lines = bank.splitlines()
    roles = ["role", *["favourable", "favourable", "critical", "critical"] * 12]
    Path("bank.csv").write_text("\n".join(map(",".join, zip(lines, roles, strict=True))))

    other = doxa.run("study.toml", model="simulated/other").run.id
    Path("results").mkdir()
    for name in ("gss", "ntia"):
        Path(f"{name}.csv").write_text(
            Path("bank.csv").read_text().replace("\nq", f"\n{name}").replace("concept", name)
        )
        Path("one.toml").write_text(
            Path("study.toml").read_text().replace("bank.csv", f"{name}.csv")
        )
        cli("export", doxa.run("one.toml").run.id, "--format", "json", "-o", f"{name}.json")
    pilot = doxa.run("study.toml").run.id
    # The manual publishes this run, which Doxa refuses for a simulated one.
    with inspector.database.write() as transaction:
        transaction.connection().exec_driver_sql("UPDATE run SET is_simulated = false")
    for file in ("theirs.json", "submission.json", "results/pilot.json"):
        cli("export", pilot, "--format", "json", "-o", file)
    return {"3f2a": pilot, "91bc": other, "RUN": pilot}


def extract_commands(block):
    """Yield the arguments of each `doxa` command in `block`, with paid models simulated."""
    for line in block.replace("\\\n", " ").splitlines():
        line = PAID_MODEL.sub(lambda match: "simulated/" if match[3] else "", line)
        if line.startswith("doxa "):
            yield shlex.split(line, comments=True)[1:]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE_BLOCK.search(page.read_text())], ids=get_page_id
)
def test_the_examples_run(cli, spawn, workspace, page):
    for language, block in CODE_BLOCK.findall(page.read_text()):
        block = re.sub(rf"\b({'|'.join(workspace)})\b", lambda match: workspace[match[0]], block)
        if language == "python":
            exec(block, {})
            continue
        for arguments in extract_commands(block):
            for name in THIRD_PARTY_FILES.keys() & arguments:
                Path(name).symlink_to(require_real_data() / THIRD_PARTY_FILES[name])
            if arguments[0] == "serve":
                spawn(*arguments[:-1], port := reserve_port())
                wait_until(lambda: accepts_connections(port))
                httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).raise_for_status()
            else:
                result = cli(*arguments)
                assert result.status == 0, f"{arguments}: {result.out}{result.err}"


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_lead_to_files_and_headings_that_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
