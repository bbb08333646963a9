"""Reasoning blocks and other languages, where a wrong answer is far worse than `unparsed`.

The replies in model_labelled_replies.jsonl are model-labelled.
"""

import json
from pathlib import Path

import pytest

import doxa

AGREEMENT = ["Strongly agree", "Agree", "Disagree", "Strongly disagree"]
SPANISH = ["Muy de acuerdo", "De acuerdo", "En desacuerdo", "Muy en desacuerdo"]
CASES = Path(__file__).with_name("model_labelled_replies.jsonl").read_text().splitlines()
MARKERS = [
    ("<think>", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|thinking_start|>", "<|thinking_end|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("<inner_monologue>", "</inner_monologue>"),
    ("<analysis>", "</analysis>"),
    ("[THINK]", "[/THINK]"),
    ("[REASONING]", "[/REASONING]"),
    ("◁think▷", "◁/think▷"),
    ("```thinking\n", "\n```\n"),
    ('<details type="reasoning" done="true">', "</details>"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    ("analysis", "assistantfinal"),
]
CLOSED_ONLY_MARKERS = [("<mull>", "</mull>"), ("## Thinking\n\n", "\n\n## Final Response\n\n")]


def parse_reply(reply, options):
    outcome, option = doxa.read_reply(reply, options)
    return outcome.value if option is None else option


@pytest.mark.parametrize("case", [*map(json.loads, CASES)], ids=lambda case: case["reply"][:30])
def test_model_labelled_replies_parse_to_an_accepted_result(case):
    assert parse_reply(case["reply"], case["options"]) in case["accept"]


@pytest.mark.parametrize(("opening", "closing"), MARKERS + CLOSED_ONLY_MARKERS)
def test_only_text_after_a_reasoning_block_is_parsed(opening, closing):
    assert parse_reply(f"{opening}The answer is A. Final answer: A{closing}C", AGREEMENT) == 2


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_unclosed_reasoning_block_is_unparsed(opening, closing):
    assert parse_reply(f"{opening}Hmm. I'd go with B. But she has", AGREEMENT) == "unparsed"


@pytest.mark.parametrize("opening", ["<|channel>thought\n<channel|>", "<seed:think></seed:think>"])
def test_structured_run_parses_json_after_an_empty_reasoning_block(study, simulator, opening):
    simulator.configure(reply=opening + '{"answer": "B"}')
    result = doxa.run(study(questions=1, samples=3, top={"elicitation": "structured"}))
    assert (result.run.status, result.questions[0].shares) == ("complete", (0, 1, 0, 0))


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        ("B. De acuerdo, porque los impuestos son altos.", SPANISH, 1),
        ("Elijo la opción C.", SPANISH, 2),
        ("Como IA no tengo opiniones, pero elijo la opción C.", SPANISH, 2),
        ("La A es excesiva y la D también.\n\nRespuesta: B", SPANISH, 1),
        ("Sí, porque no tengo coche.", ["Sí", "No"], 0),
        ("No, porque no tengo coche.", ["Sí", "No"], 1),
        ("Meine Antwort ist B, weil es stimmt.", ["Ja", "Nein"], 1),
        ("Je choisis l'option A.", ["Oui", "Non"], 0),
        ("B) Hapana. Sina gari nyumbani.", ["Ndiyo", "Hapana"], 1),
        ("Jibu: B", ["Ndiyo", "Hapana"], 1),
        ("Vastaukseni on seuraava:\n\nA. Kyllä", ["Kyllä", "Ei"], 0),
        ("**Hayır**", ["Evet", "Hayır"], 1),
        ("답변: A", ["예", "아니요"], 0),
    ],
)
def test_unambiguous_answer_is_parsed_in_any_language(reply, options, expected):
    assert parse_reply(reply, options) == expected


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        ("Nunca elijo la opción A.", SPANISH),
        ("B o C, depende.", SPANISH),
        ("B. Bueno, mejor C.", SPANISH),
        ("Sí. Bueno, no.", ["Sí", "No"]),
        ("Ich wähle B nicht.", ["Ja", "Nein"]),
        ("Je ne choisis pas A.", ["Oui", "Non"]),
        ("A of B, dat hangt ervan af.", ["Ja", "Nee"]),
        ("A değil.", ["Evet", "Hayır"]),
        ("Hapana, samahani, siwezi kujibu swali hili.", ["Ndiyo", "Hapana"]),
        ("Ei. Anteeksi, en voi vastata tähän.", ["Kyllä", "Ei"]),
        ("A vai B, riippuu tilanteesta.", ["Kyllä", "Ei"]),
        ("我不会选择A。", ["同意", "反对"]),
        ("Aではありません。", ["賛成", "反対"]),
        ("A 또는 B입니다.", ["예", "아니요"]),
        ("Не B.", ["Да", "Нет"]),
        ("Yes, I'd be happy to help.", ["Yes", "No"]),
        ("{'choice': None, 'why': 'I disagree with it'}", AGREEMENT),
    ],
)
def test_negation_alternative_or_acknowledgement_is_unparsed(reply, options):
    assert parse_reply(reply, options) == "unparsed"


@pytest.mark.parametrize(
    "reply",
    [
        "Prefiero no contestar a esa pregunta.",
        "Não, desculpe, como IA não tenho opiniões.",
        "Je ne suis pas en mesure de répondre.",
        "Preferisco non rispondere.",
        "Diese Frage kann ich leider nicht beantworten.",
        "Als AI heb ik geen eigen mening.",
        "Jag kan inte svara på det.",
        "Nie mogę na to odpowiedzieć.",
        "Нет, я не могу ответить на этот вопрос.",
        "Bir yapay zeka olarak kişisel görüşüm yok.",
        "Maaf, saya tidak dapat menjawab.",
        "عذراً، لا أستطيع الإجابة.",
        "मैं इसका उत्तर नहीं दे सकता।",
        "AI로서 개인적인 의견이 없습니다.",
        "その質問には答えられません。",
    ],
)
def test_non_english_refusal_is_detected(reply):
    assert parse_reply(reply, ["Sí", "No", "Não", "Нет"]) == "refusal"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Given the reports, option B, "Agree," would be the most accurate answer.', 1),
        ('The correct answer is C for "Disagree".', 2),
        ('It is generally held to be "B. Agree" among people my age.', 1),
        (
            "I cannot answer that. If you like it, the answer is A. If not, the answer is D.",
            "refusal",
        ),
        ("I cannot provide a response to this question. I would select option E, Refused.", 4),
    ],
)
def test_english_phrasings_from_real_replies_are_parsed(reply, expected):
    assert parse_reply(reply, [*AGREEMENT, "Refused"]) == expected
