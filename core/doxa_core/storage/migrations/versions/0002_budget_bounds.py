"""Add the columns that bound a run's invoice, and reopen complete runs that lack samples."""

import json
import math
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_CAP_INCLUDES_REASONING = ("openai", "azure", "anthropic", "gemini")
_STORED_SAMPLES = "answer + refusal + unparsed + truncated"
_METERED = "status = 'ok' AND metered"


def upgrade() -> None:
    _add_columns()
    runs = _execute(
        f"SELECT id, {_STORED_SAMPLES}, manifest FROM run JOIN manifest ON manifest.run_id = run.id"
    ).all()
    for run_id, sample_count, manifest in runs:
        _backfill_run(run_id, sample_count, json.loads(manifest))
    # Paused, not running: an upgrade must not start spending.
    _execute(
        "UPDATE run SET status = 'paused', reason = :reason "
        f"WHERE status = 'complete' AND {_STORED_SAMPLES} < cells * samples + surplus",
        reason="It was marked complete with samples missing.",
    )


def _add_columns() -> None:
    for table, name, column_type, default in (
        ("run", "token_bounds", sa.Text(), "{}"),
        ("run", "consecutive_losses", sa.Integer(), "0"),
        ("lease", "in_flight_choices", sa.Integer(), "0"),
        ("lease", "max_input_tokens", sa.BigInteger(), "0"),
        ("lease", "max_output_tokens", sa.BigInteger(), "0"),
        ("lease", "is_draining", sa.Boolean(), "0"),
        ("lease", "limiter_id", sa.String(), ""),
        ("batch", "is_draining", sa.Boolean(), "0"),
        ("usage_total", "choice_count", sa.BigInteger(), "0"),
        ("usage_total", "prompt_bytes", sa.BigInteger(), "0"),
    ):
        op.add_column(table, sa.Column(name, column_type, nullable=False, server_default=default))
    for name in ("choice_count", "prompt_bytes"):
        op.add_column("call", sa.Column(name, sa.Integer()))


def _backfill_run(run_id: int, sample_count: int, manifest: dict[str, Any]) -> None:
    """Derive request sizes, which schema 0001 lacked, from the run's means and `parameters`."""
    totals = _execute(
        "SELECT sum(calls), sum(input_tokens), sum(output_tokens), sum(reasoning_tokens), "
        f"max(prompt_band) FROM usage_total WHERE run_id = :run_id AND {_METERED}",
        run_id=run_id,
    ).one()
    metered_count, input_tokens, output_tokens, reasoning_tokens, band = (
        int(value or 0) for value in totals
    )
    answered_count = _execute(
        "SELECT sum(calls) FROM usage_total WHERE run_id = :run_id AND status = 'ok'", run_id=run_id
    ).scalar()
    choices_per_call = max(1, sample_count / int(answered_count or 1))
    input_per_call, output_per_call = (
        math.ceil(tokens / max(1, metered_count)) for tokens in (input_tokens, output_tokens)
    )
    bounds = {
        "output_cap": manifest["max_output_tokens"],
        "cap_includes_reasoning": manifest["provider"]["name"] in _CAP_INCLUDES_REASONING,
        "has_reasoning": reasoning_tokens > 0,
        "peak_output_tokens": math.ceil(output_per_call / choices_per_call),
    }
    _execute(
        "UPDATE run SET token_bounds = :bounds WHERE id = :run_id",
        run_id=run_id,
        bounds=json.dumps(bounds),
    )
    _execute(
        "UPDATE usage_total SET choice_count = round(calls * :choices), "
        "prompt_bytes = calls * :prompt_tokens WHERE run_id = :run_id",
        run_id=run_id,
        choices=choices_per_call,
        prompt_tokens=max(band, 1000),
    )
    _execute(
        "UPDATE lease SET in_flight_choices = round(in_flight * :choices), "
        "max_input_tokens = CAST(in_flight AS BIGINT) * :input_tokens, "
        "max_output_tokens = CAST(in_flight AS BIGINT) * :output_tokens WHERE run_id = :run_id",
        run_id=run_id,
        choices=choices_per_call,
        input_tokens=input_per_call,
        output_tokens=output_per_call,
    )
    _backfill_lost_choices(run_id)


def _backfill_lost_choices(run_id: int) -> None:
    is_lost = "run_id = :run_id AND status = 'unknown'"
    if not _execute(
        f"SELECT 1 FROM usage_total WHERE {is_lost} AND NOT batch", run_id=run_id
    ).all():
        return
    choice_count = 0
    for parameters, call_count in _execute(
        f"SELECT parameters, count(*) FROM call WHERE {is_lost} AND NOT batch GROUP BY parameters",
        run_id=run_id,
    ):
        request = json.loads(parameters)
        choices = request.get("n") or request.get("generationConfig", {}).get("candidateCount", 1)
        choice_count += choices * call_count
    _execute(
        f"UPDATE usage_total SET choice_count = :choice_count WHERE {is_lost} AND NOT batch",
        run_id=run_id,
        choice_count=choice_count,
    )


def _execute(statement: str, **parameters: object) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(statement), parameters)
