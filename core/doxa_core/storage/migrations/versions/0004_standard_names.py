"""Renames columns and keys of the manifest's JSON, and adds `run.has_remedy`."""

import json
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_SAMPLE_COLUMNS = {
    "finish": "finish_reason",
    "cut_off": "hit_token_limit",
    "arrangement": "permutation_index",
    "reader_version": "parser_version",
}
_COLUMNS_BY_TABLE = {
    "run": {
        "identity": "fingerprint",
        "cells": "cell_count",
        "samples": "samples_per_cell",
        "surplus": "excess_sample_count",
        "open_batches": "open_batch_count",
        "simulated": "is_simulated",
        "calls_recorded": "call_count",
        "answer": "answer_count",
        "refusal": "refusal_count",
        "unparsed": "unparsed_count",
        "truncated": "truncated_count",
        "excluded": "excluded_counts",
        "consecutive_losses": "consecutive_loss_count",
    },
    "manifest": {
        "identity_parts": "fingerprint_parts",
        "notes": "study_metadata",
        "inputs_digest": "inputs_hash",
    },
    "question": {"place": "file_index"},
    "persona": {"place": "file_index"},
    "lease": {
        "exchanges": "sequence_number",
        "in_flight": "in_flight_call_count",
        "in_flight_choices": "in_flight_choice_count",
    },
    "batch": {
        "token": "idempotency_key",
        "choices": "choice_limit",
        "worst_usd": "max_cost_usd",
        "is_gone": "is_missing",
        "vendor_id": "provider_batch_id",
    },
    "batch_lines": {"token": "idempotency_key"},
    "shard": {
        "turn": "priority",
        "batch": "batch_key",
        "claims": "claim_count",
        "losses": "failure_count",
        "stored_at_loss": "last_loss_sample_count",
        "problems": "errors",
    },
    "answering_model": {"accepted": "is_accepted"},
    "call": {
        "batch": "is_batch",
        "seconds": "duration_seconds",
        "response_digest": "response_hash",
    },
    "usage_total": {
        "metered": "is_metered",
        "batch": "is_batch",
        "charged_calls": "charged_call_count",
        "calls": "call_count",
    },
    "sample": _SAMPLE_COLUMNS,
    "excluded_sample": _SAMPLE_COLUMNS,
    "tally": {"arrangement": "permutation_index"},
}
_MANIFEST_KEYS = {
    "address": "base_url",
    "address_from_study": "is_base_url_from_study",
    "asked": "audience_by_question",
}
_PROVIDER_KEYS = {
    "address": "base_url",
    "wire": "adapter",
    "most_choices": "max_choice_count",
    "output_cap": "output_cap_parameter",
}


def upgrade() -> None:
    for table, new_names in _COLUMNS_BY_TABLE.items():
        for old_name, new_name in new_names.items():
            op.alter_column(table, old_name, new_column_name=new_name)
    op.add_column("run", sa.Column("has_remedy", sa.Boolean(), nullable=False, server_default="0"))
    connection = op.get_bind()
    connection.execute(
        sa.text("UPDATE run SET has_remedy = true WHERE reason LIKE '%doxa resume%'")
    )
    for run_id, document in connection.execute(
        sa.text("SELECT run_id, manifest FROM manifest")
    ).all():
        manifest = _rename_keys(json.loads(document), _MANIFEST_KEYS)
        manifest["provider"] = _rename_keys(manifest["provider"], _PROVIDER_KEYS)
        connection.execute(
            sa.text("UPDATE manifest SET manifest = :manifest WHERE run_id = :run_id"),
            {"run_id": run_id, "manifest": json.dumps(manifest)},
        )


def _rename_keys(document: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    return {new_names.get(key, key): value for key, value in document.items()}
