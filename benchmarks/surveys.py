"""Writes synthetic studies with topics, groups, scales and roles."""

import json

import numpy as np

VALUES_PER_TRAIT = 5
QUESTIONS_PER_TOPIC = 10
STRESS_SETTINGS = (
    'conditions = ["neutral", "intent_leak", "social_pressure"]\noption_order = "rotate"\n'
)


def write_survey(directory, *, questions, samples, groups=0, personas=0, stressed=False):
    """Without `personas`, the panel is one persona for each group. The study is named `survey`."""
    random = np.random.default_rng(1)
    traits = [f"trait{index}" for index in range(groups // VALUES_PER_TRAIT)]
    names = [f"{trait}=value{index}" for trait in traits for index in range(VALUES_PER_TRAIT)]
    with (directory / "bank.csv").open("w") as bank:
        print("question,text,topic,group,option,position,role,share,n,refusal_rate", file=bank)
        bank.writelines(
            row for index in range(questions) for row in _generate_rows(index, names, random)
        )
    panel = f"groups = {json.dumps(traits)}"
    if personas:
        panel = 'file = "personas.csv"'
        with (directory / "personas.csv").open("w") as file:
            print("persona,weight,description", *traits, sep=",", file=file)
            for index in range(personas):
                values = (
                    f"value{value_index}"
                    for value_index in random.integers(VALUES_PER_TRAIT, size=len(traits))
                )
                print(
                    f"p{index},{1 + index % 3},You live at number {index}.",
                    *values,
                    sep=",",
                    file=file,
                )
    study = directory / "study.toml"
    study.write_text(
        f'name = "survey"\nbank = "bank.csv"\nsamples = {samples}\n{STRESS_SETTINGS * stressed}'
        f'[panel]\n{panel}\n[model]\nname = "simulated/benchmark"\n'
    )
    return study


def _generate_rows(question, groups, random):
    """Yield the bank rows of one question, which has 2 to 7 options."""
    everyone = random.dirichlet(np.full(2 + question % 6, 3))
    roles = ["favourable", *[""] * (len(everyone) - 2), "critical"]
    question_cells = f"q{question},Question {question}?,topic {question // QUESTIONS_PER_TOPIC}"
    for group in ["", *groups]:
        n = random.integers(100, 1000) * (1 if group else 5)
        for index, share in enumerate(random.dirichlet(1 + 50 * everyone)):
            option_cells = f"Option {index},{index},{roles[index]}"
            yield f"{question_cells},{group},{option_cells},{share:.6f},{n},0.02\n"
