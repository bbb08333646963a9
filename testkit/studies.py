"""Writes small studies."""

import json

from doxa_core.formats.study_loader import read_study
from doxa_scheduler.planning.compiler import compile_study

OPTIONS = {"Strongly agree": 0.1, "Agree": 0.4, "Disagree": 0.3, "Strongly disagree": 0.2}
PRICES = {"input": 1.0, "output": 4.0}


def make_question_text(number):
    return f"Statement number {number} describes how things are where I live."


def write_study(
    directory, *, questions=4, personas=0, samples=10, title="pilot", top=None, **model
):
    """Write a study. `top` holds further top-level keys, and `model` its [model] section."""
    directory.mkdir(parents=True, exist_ok=True)
    rows = [
        f"q{number},{make_question_text(number)},{option},{share},1000"
        for number in range(questions)
        for option, share in OPTIONS.items()
    ]
    (directory / "bank.csv").write_text("\n".join(["question,text,option,share,n", *rows]))
    lines = [f'name = "{title}"', 'bank = "bank.csv"', f"samples = {samples}"]
    lines += [f"{key} = {_format_toml_value(value)}" for key, value in (top or {}).items()]
    if personas:
        rows = [f"p{n},{1 + n % 3},You live at house number {n}." for n in range(personas)]
        (directory / "personas.csv").write_text("\n".join(["persona,weight,description", *rows]))
        lines += ["[panel]", 'file = "personas.csv"']
    model = {"name": "simulated/test"} | model
    lines += ["[model]", *(f"{key} = {_format_toml_value(value)}" for key, value in model.items())]
    study = directory / "study.toml"
    study.write_text("\n".join(lines) + "\n")
    return study


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def compile_design(path):
    return compile_study(read_study(path)).design


def _format_toml_value(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{key} = {_format_toml_value(item)}" for key, item in value.items())
            + "}"
        )
    return json.dumps(value)
