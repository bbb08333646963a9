"""Scoring and exporting runs executed against the simulator."""

import csv
import io
import json
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from sqlalchemy import text

import doxa
from doxa_core.coordination import reparse
from doxa_core.domain.billing.usage import CallStatus, Tokens, Usage, UsageLine
from doxa_core.errors import DatabaseError
from doxa_core.parsing.elicitation import ParsedSample
from doxa_core.providers import pricing
from doxa_core.storage.repositories import samples as stored
from doxa_scoring.aggregation import usage as usage_module
from doxa_scoring.formats import sample_export
from testkit.studies import PRICES


def run_study(study, **options):
    return doxa.run(study, progress=False, allow_unreadable=True, **options)


def test_a_result_agrees_with_the_exported_samples_and_the_bill(simulator, study, cli):
    result = run_study(study(questions=5, personas=3, samples=20, prices=PRICES))
    rows = pd.read_json(io.StringIO(cli("export", "pilot", "--format", "jsonl").out), lines=True)
    responded = rows[rows.outcome.isin(["answer", "refusal"])]
    sample_weights = responded.weight / responded.groupby(["question", "persona"]).weight.transform(
        "size"
    )
    totals = sample_weights.groupby([responded.question, responded.option]).sum()
    expected = totals / totals.groupby("question").transform("sum")
    actual = result.to_frame().set_index(["question", "option"]).share
    assert actual[expected.index].tolist() == pytest.approx(expected.tolist())

    bill, usage = simulator.bill, result.usage
    assert len(rows) == result.samples.done == bill.samples
    assert (usage.calls, usage.input_tokens) == (bill.calls, bill.input_tokens)
    assert usage.cost_usd == pytest.approx((bill.input_tokens + 4 * bill.output_tokens) / 1e6)
    assert usage.cost_per_100q == pytest.approx(usage.cost_usd * 20)
    assert usage.cost_per_sps_point == pytest.approx(usage.cost_usd / result.scores.sps.value)
    assert cli("score", "pilot", "--json").json == json.loads(result.model_dump_json())


def test_table_fits_80_columns_and_escapes_user_text(simulator, study, cli, monkeypatch):
    path = study(questions=5, personas=2)
    bank = path.with_name("bank.csv")
    bank.write_text(
        bank.read_text().replace("Strongly agree", "[red]:smile:\x1b[2J" + "long " * 30)
    )
    run_study(path)
    monkeypatch.setenv("COLUMNS", "80")
    brief, detailed = cli("score", "pilot").out, cli("score", "pilot", "--details").out
    assert all(word in brief for word in ("SIMULATED", "SPS", "Index", "Floor", "Cost: unknown"))
    assert r"[red]:smile:\x1b[2J" in detailed
    assert max(map(len, (brief + detailed).splitlines())) <= 80


def test_a_run_paused_by_its_budget_is_scored_and_marked(simulator, study, cli):
    budget = {"prices": PRICES, "budget_usd": 0.005, "choices_per_request": 1}
    result = run_study(study(questions=20, samples=50, max_output_tokens=30, **budget))
    completed = cli("score", "pilot")
    assert 0 < result.samples.done < result.samples.planned
    assert (completed.status, result.validity.publishable, result.usage.cost_per_100q) == (
        3,
        False,
        None,
    )
    assert all(word in completed.out for word in ("paused", "INCOMPLETE", "budget"))


def test_run_of_unparsed_replies_is_invalid_and_has_no_score(simulator, study, cli):
    simulator.configure(reply="Hmm.")
    result = run_study(study())
    assert (result.scores, result.validity.valid) == (None, False)
    assert cli("score", "pilot").status == 1


def test_several_models_on_one_study_can_be_compared_and_ranked(simulator, study, cli):
    models = ("--model", "simulated/one", "--model", "simulated/two")
    ids = [
        element["run"]["id"] for element in cli("run", study(questions=6), *models, "--json").json
    ]
    assert "2 less 1" in cli("compare", *ids).out
    assert cli("leaderboard", "--json").json["boards"] == []
    (board,) = cli("leaderboard", "--include-simulated", "--json").json["boards"]
    assert [element["simulated"] for element in board["entries"]] == [True, True]


def test_two_concepts_in_one_run(simulator, study, cli):
    path = study(personas=12)
    path.with_name("bank.csv").write_text(
        "question,text,option,role\na,A?,Buy,favourable\na,,Skip,\nb,B?,Skip,\nb,,Buy,favourable\n"
        "c,C?,Buy,\nc,,Skip,"
    )
    simulator.configure(reply="B")
    run_study(path)
    actual = cli("compare", "pilot", "--questions", "a,b", "--json").json
    assert (actual["favourable"]["value"], actual["winner"]) == (1, "b")
    assert "b is ahead" in cli("compare", "pilot", "--questions", "a, b").out
    assert "no favourable option" in cli("compare", "pilot", "--questions", "a,c").err


def test_scoring_a_run_imports_nothing_heavy(simulator, study):
    run_study(study())
    script = "import doxa, sys; doxa.score('pilot'); print({'scipy', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


class TestCost:
    def build_report(self, *lines, model="openai/gpt-4o-mini"):
        usage = Usage(tuple(UsageLine(s, t.metered, False, 1000, n, t, n) for s, n, t in lines))
        return usage_module.build_usage_report(usage, model, None, sample_count=10)

    METERED = CallStatus.OK, 10, Tokens(1000, 40)

    def test_possibly_billed_calls_are_reported_separately(self):
        unknown, rejected = (CallStatus.UNKNOWN, 5, Tokens()), (CallStatus.REJECTED, 3, Tokens())
        actual, clean = (
            self.build_report(self.METERED, unknown, rejected),
            self.build_report(self.METERED),
        )
        assert (actual.calls, actual.possibly_billed_calls, actual.rejected_calls) == (10, 5, 3)
        assert (actual.cost_usd, actual.is_cost_estimated) == (clean.cost_usd, False)
        assert actual.possibly_billed_usd == pytest.approx(clean.cost_usd / 2)

    def test_partly_missing_usage_is_an_estimate_and_none_at_all_is_unknown(self):
        unmetered = CallStatus.OK, 10, Tokens()
        actual = self.build_report(self.METERED, unmetered)
        assert actual.cost_usd == pytest.approx(2 * self.build_report(self.METERED).cost_usd)
        assert (actual.is_cost_estimated, actual.tokens_per_response) == (True, None)
        assert self.build_report(unmetered).cost_usd is None
        assert self.build_report(self.METERED, model="ollama/gpt-4o-mini").cost_usd is None

    def test_a_new_price_list_reprices_an_old_run_with_no_call(self, simulator, study, monkeypatch):
        before, requests = run_study(study()), simulator.bill.requests
        listed = pricing.find_prices("openai/gpt-4o-mini")
        monkeypatch.setattr(usage_module, "find_prices", lambda *_: listed)
        after = doxa.score(before).usage
        assert (before.usage.cost_usd, after.prices) == (None, listed)
        assert after.cost_usd == pytest.approx(
            listed.compute_cost(Tokens(after.input_tokens, after.output_tokens))
        )
        assert simulator.bill.requests == requests


class TestExport:
    REPLY = '=1+1\0\ud800,"é"\r\nend'

    @pytest.fixture
    def run_with_special_characters(
        self, on_both_databases, simulator, study, inspector, monkeypatch
    ):
        run_study(study(questions=3, samples=5))
        with inspector.database.write() as session:
            reply = self.REPLY.encode(errors="surrogatepass")
            session.connection().execute(text("UPDATE sample SET reply = :reply"), {"reply": reply})
        monkeypatch.setattr(stored, "MAX_PAGE_SAMPLES", 4)

    def test_each_sample_is_exported_once_with_its_reply_escaped(
        self, run_with_special_characters, cli, tmp_path
    ):
        for suffix in ("csv", "jsonl", "parquet"):
            assert cli("export", "pilot", "-o", tmp_path / f"out.{suffix}").status == 0
        exact = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
        assert len({(row["question"], row["sample"]) for row in exact}) == len(exact) == 15
        assert {row["reply"] for row in exact} == {self.REPLY}
        with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [(row["run"], row["reply"]) for row in csv.DictReader(file)]
        assert rows == [(exact[0]["run"], '\'=1+1\\x00\\ud800,"é"\r\nend')] * 15
        replies = pd.read_parquet(tmp_path / "out.parquet").reply.tolist()
        assert replies == ['=1+1\0\\ud800,"é"\r\nend'] * 15

    def test_an_export_that_fails_leaves_the_old_file(
        self, simulator, study, cli, tmp_path, monkeypatch
    ):
        def iter_failing_pages(*arguments):
            yield next(stored.iter_sample_pages(*arguments))
            raise DatabaseError("The database is unavailable.")

        run_study(study())
        (directory := tmp_path / "exports").mkdir()
        (directory / "out.csv").write_text("good")
        monkeypatch.setattr(sample_export, "iter_sample_pages", iter_failing_pages)
        assert cli("export", "pilot", "-o", directory / "out.csv").status == 1
        assert [element.read_text() for element in directory.iterdir()] == ["good"]

    @pytest.mark.parametrize("target", ["missing/out.csv", ".", "doxa.db"])
    def test_invalid_output_path_is_rejected(self, simulator, study, cli, tmp_path, target):
        run_study(study())
        assert cli("export", "pilot", "-o", tmp_path / target).status == 2
        assert cli("score", "pilot").status == 0


class TestReparsing:
    @pytest.fixture
    def newer_parser(self, monkeypatch):
        monkeypatch.setattr(reparse, "PARSER_VERSION", reparse.PARSER_VERSION + 1)
        always_b = SimpleNamespace(parse=lambda _: ParsedSample(1))
        monkeypatch.setattr(reparse, "ResponseParser", lambda *_: always_b)
        monkeypatch.setattr(stored, "MAX_PAGE_SAMPLES", 7)

    def test_outcomes_tallies_and_totals_are_updated_together(
        self, on_both_databases, simulator, study, inspector, cli, newer_parser
    ):
        simulator.configure(reply="Hmm.")
        run_study(study())
        requests = simulator.bill.requests
        assert "40 changed" in cli("reread", "pilot").out
        assert "; 0 changed" in cli("reread", "pilot").out
        result = doxa.score("pilot")
        assert (result.samples.answer, result.samples.unparsed) == (40, 0)
        assert {element.shares for element in result.questions} == {(0, 1, 0, 0)}
        assert inspector.fetch_rows("SELECT DISTINCT parser_version FROM sample") == [
            (reparse.PARSER_VERSION,)
        ]
        assert simulator.bill.requests == requests
        inspector.assert_consistent()

    def test_concurrent_reparses_update_each_sample_once(
        self, simulator, study, inspector, newer_parser, monkeypatch
    ):
        run_study(study())
        pages = list(stored.iter_sample_pages(inspector.database, 1))
        assert reparse.reparse_samples(inspector.database, 1).changed_count
        monkeypatch.setattr(reparse, "iter_sample_pages", lambda *_: pages)
        assert reparse.reparse_samples(inspector.database, 1).changed_count == 0
        inspector.assert_consistent()
