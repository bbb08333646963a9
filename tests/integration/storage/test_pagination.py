"""Paginating a run's samples takes time linear in their number."""

from sqlalchemy import Engine, event

import doxa
from doxa_core.storage.repositories.samples import iter_sample_pages


def test_postgresql_finds_a_page_by_keys_alone_before_it_has_statistics(
    on_postgresql, inspector, simulator, study
):
    doxa.run(study(questions=400, samples=100))
    statements = []

    def record_statement(connection, cursor, statement, parameters, *_):
        statements.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", record_statement)
    next(iter_sample_pages(inspector.database, 1))
    event.remove(Engine, "before_cursor_execute", record_statement)

    statement, parameters = statements[-1]
    with inspector.database.read() as transaction:
        explain = f"EXPLAIN DECLARE page CURSOR FOR {statement}"
        plan = "\n".join(transaction.connection().exec_driver_sql(explain, parameters).scalars())
    assert "sample_pkey" in plan
    assert [node for node in ("Filter", "Sort", "Seq Scan") if node in plan] == []
