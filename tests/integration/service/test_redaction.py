"""Only withheld questions have human shares from 31% to 39%, so a leak is found by a search."""

import re

import pytest
from sqlalchemy import text

from doxa_core.domain.question_bank import BankInfo
from doxa_scoring.evaluation.private_holdout import is_private
from testkit.scoring_factories import make_question
from testkit.service_client import BEARER

TIERS = {"open": "full", "gated": "gated", "sums": "aggregates_only", "cited": "citation_only"}
QUESTION_COUNT = 12
SECRET_SHARE = re.compile(r"0\.3[1-9]7531|0\.6[0-8]2469|[\">]3[1-9](\.8)?%[\"<]")
# A request can happen to take 0.337531… seconds.
MEASURED_TIME = re.compile(r"^\w+_duration_seconds_sum\b.*", re.MULTILINE)


def write_bank(directory, name, tier):
    info = {name: BankInfo(holdout_percent=50)}
    rows = ["question,text,group,option,share,n"]
    for index in range(QUESTION_COUNT):
        key = f"{name}{index}"
        is_secret = name != "open" or is_private(make_question(key, 2, dataset=name), info)
        for offset, group in enumerate(("", "sex=female")):
            share = (0.317531 if is_secret else 0.05) + (index + offset) % 8 / 100
            rows += [
                f"{key},Is {key} so?,{group},{option},{option_share:.6f},1000"
                for option, option_share in (("Yes", share), ("No", 1 - share))
            ]
    (directory / f"{name}.csv").write_text("\n".join(rows))
    (directory / f"{name}.toml").write_text(
        f'dataset = "{name}"\nholdout_percent = 50\nredistribution = "{tier}"\n'
    )


@pytest.fixture
def run_study(tmp_path, cli, simulator, inspector):
    simulator.configure(reply="Yes")
    (tmp_path / "personas.csv").write_text("persona,sex\na,female\nb,male\n")
    (study := tmp_path / "study.toml").write_text(
        f'name = "pilot"\nbank = {[f"{name}.csv" for name in TIERS]}\nsamples = 30\n'
        '[panel]\nfile = "personas.csv"\n[model]\nname = "simulated/test"\n'
    )

    def run_with_tiers(tiers):
        for name, tier in tiers.items():
            write_bank(tmp_path, name, tier)
        result = cli("run", study)
        assert result.status == 0, result.err
        # Simulated runs are never published.
        with inspector.database.write() as transaction:
            transaction.connection().execute(text("UPDATE run SET is_simulated = false"))

    return run_with_tiers


def find_secret_shares(page):
    return {match[0] for match in SECRET_SHARE.finditer(MEASURED_TIME.sub("", page))}


def test_no_response_without_the_token_has_a_withheld_answer(run_study, serve):
    run_study(TIERS)
    service = serve()
    questions = [f"/runs/pilot/questions/{index}" for index in range(QUESTION_COUNT * len(TIERS))]
    paths_with_secrets = ["/runs/pilot", "/api/runs/pilot", *questions[QUESTION_COUNT:]]
    other_paths = ["/", "/api/runs", "/leaderboard", "/api/leaderboard", "/metrics"]
    for path in paths_with_secrets:
        assert find_secret_shares(service.get(path, headers=BEARER).text), path
    for path in (
        *paths_with_secrets,
        *questions[:QUESTION_COUNT],
        *other_paths,
        "/runs/pilot/progress",
    ):
        assert not find_secret_shares(service.get(path).raise_for_status().text), path
    assert service.get("/api/leaderboard").json()["boards"]
    assert 'id="replies"' in service.get(questions[0]).text
    assert 'id="replies"' not in service.get(questions[QUESTION_COUNT]).text

    def list_visible_questions():
        return [
            question
            for question in service.get("/api/runs/pilot").json()["questions"]
            if question["human_shares"]
        ]

    assert list_visible_questions()
    run_study(TIERS | {"open": "gated"})
    assert not list_visible_questions()


def test_the_static_site_has_no_withheld_answer_and_deletes_stale_pages(run_study, cli, tmp_path):
    def build_site():
        assert cli("leaderboard", "-o", tmp_path / "site").status == 0
        return {path.name: path.read_text() for path in (tmp_path / "site").iterdir()}

    run_study(TIERS)
    assert find_secret_shares(cli("report", "pilot", "-o", "-").out)
    assert not find_secret_shares(cli("report", "pilot", "--public", "-o", "-").out)
    pages = build_site()
    assert not find_secret_shares("".join(pages.values()))
    (linked,) = set(re.findall(r'href="(report-.*?)"', pages["index.html"]))
    assert 'class="people" y' in pages[linked]
    assert "<h2>cited" not in pages["index.html"]

    run_study(dict.fromkeys(TIERS, "citation_only"))
    assert sorted(build_site()) == ["index.html", "leaderboard.json"]


def test_two_runs_that_differ_by_one_withheld_question_cannot_be_subtracted(
    run_study, cli, serve, tmp_path
):
    run_study(TIERS)
    bank = tmp_path / "gated.csv"
    bank.write_text("\n".join(row for row in bank.read_text().splitlines() if "gated0," not in row))
    cli("run", tmp_path / "study.toml")
    service = serve()

    def count_gated_questions(run, **options):
        result = service.get(f"/api/runs/{run['id']}", **options).json()
        return result["index"]["datasets"].get("gated", {"index": {"questions": 0}})["index"][
            "questions"
        ]

    later, earlier = service.get("/api/runs").json()

    assert count_gated_questions(later, headers=BEARER) == QUESTION_COUNT - 1
    assert count_gated_questions(earlier) == QUESTION_COUNT
    assert count_gated_questions(later) <= QUESTION_COUNT - 5


def test_a_cookie_is_invalid_after_sign_out(run_study, serve):
    run_study(TIERS)
    service = serve()

    def send_request(method, path, cookie):
        service.cookies.clear()
        return service.request(method, path, headers={"Cookie": f"doxa_session={cookie}"})

    first = service.post("/session", headers=BEARER).cookies["doxa_session"]
    service.cookies.clear()
    second = service.post("/session", headers=BEARER).cookies["doxa_session"]
    assert find_secret_shares(send_request("GET", "/api/runs/pilot", first).text)
    assert send_request("POST", "/session", first).status_code == 401

    send_request("DELETE", "/session", first)

    assert not find_secret_shares(send_request("GET", "/api/runs/pilot", first).text)
    assert send_request("GET", "/session", first).json() == {"is_signed_in": False}
    assert find_secret_shares(send_request("GET", "/api/runs/pilot", second).text)
