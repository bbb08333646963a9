"""Connection to the database that the environment configures."""

lazy from doxa_core.settings import load_settings
lazy from doxa_core.storage.database import Database


def open_database() -> Database:
    return Database.open(load_settings())
