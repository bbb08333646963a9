"""Give each study its own runs, and add what reusing samples across runs needs.

No sample or call is read or rewritten.
"""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_REQUEST_PARTS = {
    "address",
    "elicitation",
    "extra_body",
    "max_output_tokens",
    "model",
    "reasoning_effort",
    "system_role",
    "temperature",
}


def upgrade() -> None:
    _drop_unique_fingerprint()
    for table, name, column_type, default in (
        ("run", "request_key", sa.String(), ""),
        ("run", "reused_sample_count", sa.BigInteger(), "0"),
        ("run", "reused_from", sa.JSON(), "[]"),
        ("run", "overlapping_run_ids", sa.JSON(), "[]"),
        ("shard", "is_partial", sa.Boolean(), "0"),
    ):
        op.add_column(table, sa.Column(name, column_type, nullable=False, server_default=default))
    op.add_column("run", sa.Column("study_path", sa.String()))
    op.add_column("run", sa.Column("study_samples", sa.Integer()))
    op.create_table(
        "prompt_fingerprints",
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("run.id"), primary_key=True),
        sa.Column("fingerprints", sa.LargeBinary(), nullable=False),
    )
    _backfill_request_keys()


def _drop_unique_fingerprint() -> None:
    connection = op.get_bind()
    if connection.dialect.name != "sqlite":
        op.drop_constraint("one_run_per_replicate", "run")
        return
    # SQLite must rebuild the table. Alembic's rebuild renames a copy into place, which leaves the
    # deferred foreign keys violated: only inserting the rows again satisfies them.
    columns = sa.Table("run", sa.MetaData(), autoload_with=connection).columns
    op.execute("PRAGMA defer_foreign_keys = ON")
    op.execute("CREATE TABLE run_copy AS SELECT * FROM run")
    op.drop_table("run")
    op.create_table(
        "run",
        *(
            sa.Column(
                column.name,
                column.type,
                nullable=column.nullable,
                primary_key=column.primary_key,
                server_default=getattr(column.server_default, "arg", None),
            )
            for column in columns
        ),
        sa.UniqueConstraint("public_id"),
        sqlite_autoincrement=True,
    )
    op.execute("INSERT INTO run SELECT * FROM run_copy")
    op.drop_table("run_copy")


def _backfill_request_keys() -> None:
    manifest = sa.table("manifest", sa.column("run_id"), sa.column("fingerprint_parts", sa.JSON))
    connection = op.get_bind()
    for run_id, parts in connection.execute(sa.select(manifest)).all():
        request_parts = sorted(part for part in parts.items() if part[0] in _REQUEST_PARTS)
        connection.execute(
            sa.text("UPDATE run SET request_key = :request_key WHERE id = :run_id"),
            {
                "run_id": run_id,
                "request_key": hashlib.sha256(json.dumps(request_parts).encode()).hexdigest()[:32],
            },
        )
