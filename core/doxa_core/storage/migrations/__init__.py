"""Schema migrations, which are applied when a database is opened."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text
lazy from alembic.command import upgrade
lazy from alembic.config import Config

HEAD = "0005"
"""The newest revision, repeated here so that a current database opens without importing Alembic."""

_ADVISORY_LOCK_KEY = int.from_bytes(b"doxa")


def read_revision(connection: Connection) -> str:
    """Return the schema's revision, or an empty string for an empty database."""
    if not inspect(connection).has_table("doxa_schema"):
        return ""
    return connection.scalar(text("SELECT version_num FROM doxa_schema")) or ""


def upgrade_schema(connection: Connection) -> None:
    """Migrate to `HEAD` in the write transaction of `connection`, one process at a time."""
    if connection.dialect.name != "sqlite":
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK_KEY})"))
    upgrade(create_alembic_config(connection), HEAD)


def create_alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
