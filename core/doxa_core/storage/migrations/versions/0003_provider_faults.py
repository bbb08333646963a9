"""Add excluded samples, raw log-probabilities and the providers' own charges."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "excluded_sample",
        sa.Column("run_id", sa.Integer(), primary_key=True),
        sa.Column("cell", sa.Integer(), primary_key=True),
        sa.Column("call", sa.BigInteger(), primary_key=True),
        sa.Column("reader_version", sa.SmallInteger(), nullable=False),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("reply", sa.LargeBinary(), nullable=False),
        sa.Column("finish", sa.String()),
        sa.Column("refused", sa.Boolean(), nullable=False),
        sa.Column("cut_off", sa.Boolean(), nullable=False),
        sa.Column("arrangement", sa.SmallInteger(), nullable=False),
        sa.Column("outcome", sa.SmallInteger(), nullable=False),
        sa.Column("shares", sa.String()),
        sa.Column("first_token", sa.String()),
        sa.Column("fault", sa.String(), nullable=False),
    )
    op.add_column("sample", sa.Column("first_token", sa.String()))
    op.add_column("call", sa.Column("charged_usd", sa.Float()))
    op.add_column("call", sa.Column("response_digest", sa.BigInteger()))
    for table, name, column_type, default in (
        ("run", "excluded", sa.JSON(), "{}"),
        ("run", "can_raise_output_cap", sa.Boolean(), "0"),
        ("answering_model", "is_decided", sa.Boolean(), "0"),
        ("usage_total", "charged_calls", sa.BigInteger(), "0"),
        ("usage_total", "charged_usd", sa.Float(), "0"),
    ):
        op.add_column(table, sa.Column(name, column_type, nullable=False, server_default=default))
    # It is derived from the manifest.
    op.drop_column("run", "variant")
