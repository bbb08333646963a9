"""Queries a database with plain SQL, independently of the repositories under test."""

from sqlalchemy import text

from doxa_core.settings import Settings
from doxa_core.storage.database import Database

_STORED_COUNT = "answer_count + refusal_count + unparsed_count + truncated_count"
_JOIN_CALL = "JOIN call ON call.run_id = sample.run_id AND call.number = sample.call"


class DatabaseInspector:
    def __init__(self, url):
        self.url = url
        self.database = Database.open(Settings(database_url=url))

    def fetch_rows(self, sql):
        with self.database.read() as transaction:
            return transaction.connection().execute(text(sql)).all()

    def fetch_value(self, sql):
        rows = self.fetch_rows(sql)
        return rows[0][0] if rows else None

    @property
    def stored_sample_count(self):
        return int(self.fetch_value(f"SELECT sum({_STORED_COUNT}) FROM run") or 0)

    @property
    def excluded_count(self):
        return self.fetch_value("SELECT count(*) FROM excluded_sample")

    @property
    def status(self):
        return self.fetch_value("SELECT status FROM run ORDER BY id DESC")

    def assert_consistent(self):
        """Assert that every planned sample is stored once, and that all totals match the rows."""
        for run, cells, samples, done, calls in self.fetch_rows(
            f"SELECT id, cell_count, samples_per_cell, {_STORED_COUNT}, call_count FROM run"
        ):
            of_run = f"WHERE run_id = {run}"
            planned = f"cell BETWEEN 0 AND {cells - 1} AND number BETWEEN 0 AND {samples - 1}"
            assert (
                self.fetch_value(f"SELECT count(*) FROM sample {of_run} AND {planned}")
                == cells * samples
            )
            assert self.fetch_value(f"SELECT count(*) FROM sample {of_run}") == done
            grouped = f"{of_run} GROUP BY cell, outcome ORDER BY cell, outcome"
            assert self.fetch_rows(
                f"SELECT cell, outcome, count(*) FROM sample {grouped}"
            ) == self.fetch_rows(f"SELECT cell, outcome, sum(samples) FROM tally {grouped}")
            tokens = "sum(input_tokens), sum(output_tokens)"
            rows = self.fetch_rows(f"SELECT count(*), {tokens} FROM call {of_run}")
            assert rows == self.fetch_rows(
                f"SELECT sum(call_count), {tokens} FROM usage_total {of_run}"
            )
            assert rows[0][0] == calls
            assert self.fetch_value(
                f"SELECT count(*) FROM sample {_JOIN_CALL} "
                f"WHERE sample.run_id = {run} AND status = 'reused'"
            ) == self.fetch_value(f"SELECT reused_sample_count FROM run WHERE id = {run}")

    def assert_matches_bill(self, bill):
        """Assert that every billed call and sample was stored."""
        billed_counts = [
            self.fetch_value(f"SELECT count(*) FROM {table} {_JOIN_CALL} WHERE status != 'reused'")
            for table in ("sample", "excluded_sample AS sample")
        ]
        assert sum(billed_counts) == bill.samples
        assert (
            self.fetch_value("SELECT count(*) FROM call WHERE status != 'reused'") == bill.requests
        )
        assert self.fetch_rows(
            "SELECT count(*), sum(input_tokens), sum(output_tokens) FROM call WHERE status = 'ok'"
        ) == [(bill.calls, bill.input_tokens, bill.output_tokens)]
