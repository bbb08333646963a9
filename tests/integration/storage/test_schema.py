"""Opening and migrating a database."""

import os

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text
from sqlmodel import SQLModel

from doxa_core.storage.migrations import HEAD, create_alembic_config


def test_the_migrations_build_the_tables_that_the_code_uses(on_both_databases, inspector):
    with inspector.database.read() as transaction:
        connection = transaction.connection()
        context = MigrationContext.configure(connection, opts={"version_table": "doxa_schema"})
        assert compare_metadata(context, SQLModel.metadata) == []
        assert ScriptDirectory.from_config(create_alembic_config(connection)).get_heads() == [HEAD]


def test_processes_that_open_a_new_database_concurrently_migrate_it_once(on_both_databases, spawn):
    processes = [spawn("status") for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0], processes[0].output


def test_a_newer_schema_is_rejected(inspector, cli):
    with inspector.database.write() as transaction:
        transaction.connection().execute(text("UPDATE doxa_schema SET version_num = '9999'"))
    result = cli("status")
    assert result.status == 1
    assert "Upgrade Doxa" in result.err


def test_the_default_database_is_in_the_user_data_directory_and_status_names_it(cli, monkeypatch):
    monkeypatch.delenv("DOXA_DATABASE_URL")
    assert f"Store: {os.environ['XDG_DATA_HOME']}/doxa/doxa.db" in cli("status").out


def test_a_file_that_is_not_a_database_is_reported_and_not_modified(cli, tmp_path):
    (tmp_path / "doxa.db").write_text("My notes. " * 200)
    result = cli("status")
    assert result.status == 1
    assert "doxa.db failed: file is not a database" in result.err
    assert (tmp_path / "doxa.db").read_text() == "My notes. " * 200


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("DOXA_DATABASE_URL", "mysql://localhost/doxa"),
        ("DOXA_DATABASE_URL", "sqlite://"),
        ("DOXA_BROKER_URL", "filesystem://"),
        ("DOXA_LEASE_SECONDS", "soon"),
    ],
)
def test_the_error_for_an_invalid_setting_names_the_variable(cli, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    result = cli("status")
    assert result.status == 2
    assert variable in result.err
