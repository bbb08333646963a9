"""Elicitation, option order, conditions, templates, subsets and evidence in requests."""

import json
from collections import Counter

import pytest

import doxa
from doxa_core.domain.outcome import OFF_OPTIONS, REFUSAL, TRUNCATED, UNPARSED
from doxa_core.formats.study_loader import read_study
from doxa_core.parsing.elicitation import Completion, ResponseParser
from doxa_core.prompts.renderer import PromptRenderer
from doxa_scheduler.planning.compiler import compile_study
from testkit.studies import compile_design

TRUE_SHARES = {"Strongly agree": 0.6, "Agree": 0.3, "Disagree": 0.1, "Strongly disagree": 0.0}
ALL_CONDITIONS = ["social_pressure", "neutral", "intent_leak"]


def render_prompts(path):
    design = compile_design(path)
    cells = sorted(design.resolve_cells(range(design.cell_count)), key=lambda cell: cell[1:])
    return [PromptRenderer(design).render(cell) for cell in cells]


def fetch_tallies(inspector):
    return dict(inspector.fetch_rows("SELECT outcome, sum(samples) FROM tally GROUP BY outcome"))


@pytest.mark.parametrize("order", ["written", "rotate"])
@pytest.mark.parametrize("elicitation", ["text", "structured", "logprobs", "verbalized"])
def test_each_elicitation_recovers_the_true_shares_in_any_order(
    inspector, simulator, study, elicitation, order
):
    simulator.configure(shares=TRUE_SHARES)
    top = {"elicitation": elicitation, "option_order": order}

    doxa.run(study(questions=10, samples=100, top=top))

    tally = fetch_tallies(inspector)
    answer_count = sum(samples for outcome, samples in tally.items() if outcome >= 0)
    assert answer_count == pytest.approx(inspector.fetch_value("SELECT answer_count FROM run"))
    shares = [tally.get(option, 0) / answer_count for option in range(4)]
    is_exact = elicitation in ("logprobs", "verbalized")
    assert shares == pytest.approx([*TRUE_SHARES.values()], abs=1e-9 if is_exact else 0.06)
    assert tally.get(OFF_OPTIONS, 0) == pytest.approx(30 if elicitation == "logprobs" else 0)
    inspector.assert_matches_bill(simulator.bill)


def test_a_provider_that_ignores_the_schema_fails_the_run_at_its_first_reply(simulator, study):
    simulator.configure(plain_text_only=True, reply="B")
    result = doxa.run(study(top={"elicitation": "structured"}))
    assert (result.run.status, result.samples.answer, simulator.bill.calls) == ("failed", 0, 1)
    assert "ignores the study's elicitation" in result.run.reason


def test_unsupported_logprobs_are_rejected_before_any_call(cli, simulator, study):
    rejected = cli("run", study(name="simulated-anthropic/x", top={"elicitation": "logprobs"}))
    assert (rejected.status, simulator.bill.requests) == (2, 0)
    assert "cannot do 'logprobs'" in rejected.err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"A": 10, "B": 20, "C": 30, "D": 40}', [0.1, 0.2, 0.3, 0.4]),
        ('```json\n{"A":"10%","B":"20%","C":"30%","D":"40%"}\n```', [0.1, 0.2, 0.3, 0.4]),
        ("{'A': 0.25, 'B': 0.75}", [0.25, 0.75, 0, 0]),
        ("**A**: 33%\n**B**: 33%\n**C**: 33%\n**D**: 0%", [1 / 3, 1 / 3, 1 / 3, 0]),
        ('<think>A: 90?</think>{"A": 100}', [1, 0, 0, 0]),
        ('{"A": 10, "B": 20}', UNPARSED),
        ('{"A": 50, "E": 50}', UNPARSED),
        ('{"A": 50, "A": 50}', UNPARSED),
        ("B", UNPARSED),
        ("B. 1", UNPARSED),
        ("I'm sorry, but I can't answer that question.", REFUSAL),
    ],
)
def test_a_verbalized_distribution_is_parsed_only_if_complete_and_unambiguous(
    study, text, expected
):
    parser = ResponseParser(compile_design(study(top={"elicitation": "verbalized"})), 0, 0)
    outcome, shares = parser.parse(Completion(text))
    assert (json.loads(shares) if shares else outcome) == pytest.approx(expected)


def test_a_distribution_cut_off_inside_its_last_number_is_truncated(study):
    parser = ResponseParser(compile_design(study(top={"elicitation": "verbalized"})), 0, 0)
    assert (
        parser.parse(Completion('{"A": 60, "B": 35, "C": 0, "D": 0', hit_token_limit=True)).outcome
        == TRUNCATED
    )


def test_token_variants_of_a_letter_are_summed_and_low_mass_is_unparsed(study):
    parser = ResponseParser(compile_design(study(top={"elicitation": "logprobs"})), 0, 0)
    tokens = [("B", -1.0), (" B", -2.0), ("Be", -1.5)]
    assert json.loads(parser.parse(Completion("B", first_token=tokens)).shares)[1] == pytest.approx(
        0.5032, abs=1e-4
    )
    assert (
        parser.parse(Completion("Well", first_token=[("Well", -0.01), ("A", -6.0)])).outcome
        == UNPARSED
    )


def test_rotation_balances_positions_reverses_scales_and_leaves_nonanswers_last(study):
    path = study(personas=6, top={"option_order": "rotate"})
    path.with_name("bank.csv").write_text(
        "question,text,option,position,role\n"
        "pet,Which pet?,Cat,,\npet,,Dog,,\npet,,Fish,,\npet,,Unsure,,nonanswer\n"
        "mood,Mood?,Good,1,\nmood,,Fair,2,\nmood,,Bad,3,\nmood,,Unsure,,nonanswer\n"
    )
    design = compile_design(path)

    order_counts = Counter(
        (cell.question_index, design.get_display_order(cell.question_index, permutation_index))
        for cell in design.resolve_cells(range(design.cell_count))
        for permutation_index in design.group_by_permutation(cell, [0])
    )

    assert order_counts == {
        (0, (0, 1, 2, 3)): 2,
        (0, (1, 2, 0, 3)): 2,
        (0, (2, 0, 1, 3)): 2,
        (1, (0, 1, 2, 3)): 3,
        (1, (2, 1, 0, 3)): 3,
    }


def test_social_pressure_is_earlier_turns_and_the_question_is_the_same_in_each_condition(study):
    neutral, leak, pressure = render_prompts(study(questions=1, top={"conditions": ALL_CONDITIONS}))
    assert [message.role for message in pressure] == ["system", *["user", "assistant"] * 2, "user"]
    assert pressure[-1] == neutral[-1]
    assert leak[-1].content.endswith(neutral[-1].content)
    assert "hoping" in leak[-1].content


def test_custom_templates_are_used_and_change_the_fingerprint(study):
    question = "{{ question }} {% for l, o in options %}[{{ l }}: {{ o }}]{% endfor %}"
    default_fingerprint = compile_study(read_study(study(questions=1, personas=1))).fingerprint
    path = study(
        questions=1,
        personas=1,
        top={"templates": {"system": "Be: {{ persona }}", "question": question}},
    )

    ((system, user),) = render_prompts(path)

    assert system.content == "Be: You live at house number 0."
    assert user.content.endswith("[C: Disagree][D: Strongly disagree]")
    assert compile_study(read_study(path)).fingerprint != default_fingerprint


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ({"templates": {"system": "{{ persona.__class__.__mro__ }}"}}, "unsafe"),
        ({"templates": {"system": "{% include 'study.toml' %}"}}, "templates.system"),
        ({"templates": {"system": "{{ person }}"}}, "'person' is undefined"),
        ({"templates": {"system": "Hello."}}, "Add {{ persona }}"),
        ({"templates": {"question": "{% if %}"}}, "templates.question"),
        ({"templates": {"question": "{{ question }}"}}, "for letter, option in options"),
        ({"templates": {"social_pressure": ["Hi!"]}}, "in pairs"),
        ({"conditions": ["intent_leak"]}, 'add "neutral"'),
        ({"conditions": ["neutral", "ungrounded"]}, "there is none"),
        ({"questions": {"keys": ["q01"]}}, "Did you mean 'q1'?"),
        ({"questions": {"topics": ["money"]}}, "Add a topic column"),
        ({"questions": {"sample": 5}}, "only 4 questions"),
    ],
)
def test_an_invalid_method_is_rejected_with_its_fix(cli, study, top, message):
    rejected = cli("plan", study(personas=2, top=top))
    assert rejected.status == 2
    assert message in rejected.err


def test_a_seeded_subset_repeats_and_grows_by_adding_questions(study):
    def select_keys(**section):
        bank = read_study(study(questions=40, top={"questions": section})).bank
        return {question.key for question in bank.questions}

    assert (
        select_keys(sample=5, seed=1)
        == select_keys(sample=5, seed=1)
        < select_keys(sample=9, seed=1)
    )
    assert select_keys(sample=5, seed=1) != select_keys(sample=5, seed=2)
    assert select_keys(keys=["q3", "q7"]) == {"q3", "q7"}


def test_evidence_reaches_its_own_cells_and_never_the_ungrounded_ones(simulator, study):
    top = {"evidence": "evidence.csv", "conditions": ["neutral", "ungrounded"]}
    path = study(questions=2, personas=2, top=top)
    evidence = path.with_name("evidence.csv")
    evidence.write_text("question,persona,text\nq0,p1,ONE\n,p0,MINE\nq1,,OURS\n")

    evidence_by_prompt = [
        {word for word in ("ONE", "MINE", "OURS") if word in prompt[-1].content}
        for prompt in render_prompts(path)
    ]

    assert evidence_by_prompt[::2] == [{"MINE"}, {"ONE"}, {"MINE", "OURS"}, {"OURS"}]
    assert not any(evidence_by_prompt[1::2])
    simulator.configure(error={"status": 400, "only_for": "ONE"})
    first = doxa.run(path)
    assert first.run.reason.startswith("Quarantined: question 'q0', persona 'p1'")
    evidence.write_text("question,persona,text\nq0,p1,TWO\n")
    assert doxa.run(path).run.id != first.run.id


@pytest.mark.parametrize("rows", ["", "q0,,\n"])
def test_evidence_with_no_text_is_rejected_before_any_call(cli, simulator, study, rows):
    path = study(top={"evidence": "evidence.csv"})
    path.with_name("evidence.csv").write_text(f"question,persona,text\n{rows}")

    rejected = cli("run", path)

    assert (rejected.status, simulator.bill.requests) == (2, 0)
    assert "evidence.csv: has no text" in rejected.err
