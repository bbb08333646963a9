"""Cell numbering, and the partition of cells into shards."""

from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from doxa_core.prompts.renderer import PromptRenderer
from doxa_scheduler.planning.sharding import partition_into_shards
from testkit.studies import compile_design


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(cell_count=st.integers(1, 300), start=st.integers(0, 50), index_count=st.integers(1, 300))
def test_shards_cover_each_sample_once(cell_count, start, index_count):
    coverage = np.zeros((cell_count, start + index_count), dtype=int)
    for cells, indexes in partition_into_shards(cell_count, range(start, start + index_count)):
        coverage[cells.start : cells.stop, indexes.start : indexes.stop] += 1
    assert (coverage[:, start:] == 1).all()
    assert not coverage[:, :start].any()


def test_each_question_and_persona_is_one_cell_and_the_first_cells_are_balanced(study):
    design = compile_design(study(questions=30, personas=40))

    cells = design.resolve_cells(range(design.cell_count))

    assert len({(cell.question_index, cell.persona_index) for cell in cells}) == len(cells) == 1200
    first_quarter = cells[:300]
    assert set(Counter(cell.question_index for cell in first_quarter).values()) <= set(range(7, 14))
    assert set(Counter(cell.persona_index for cell in first_quarter).values()) <= {7, 8}


def test_a_question_has_cells_only_for_personas_in_its_universe(study):
    path = study(personas=1)
    path.with_name("personas.csv").write_text("persona,employed\na,yes\nb,no\nc,Yes\n")
    path.with_name("bank.csv").write_text(
        "question,text,option,universe\n"
        "job,Like your job?,Yes,employed=yes\njob,,No,\nlife,Like life?,Yes,\nlife,,No,\n"
    )
    design = compile_design(path)

    pairs = {
        (cell.question_index, cell.persona_index)
        for cell in design.resolve_cells(range(design.cell_count))
    }

    assert pairs == {(0, 0), (0, 2), (1, 0), (1, 1), (1, 2)}


def test_text_that_contains_template_syntax_is_rendered_literally(study):
    path = study(personas=1)
    path.with_name("personas.csv").write_text("persona,description\na,{{ 7 * 7 }} <b>\n")
    path.with_name("bank.csv").write_text("question,text,option\nq,{% raw %} 好吗。,是\nq,,否\n")
    design = compile_design(path)

    system, user = PromptRenderer(design).render(design.resolve_cells([0])[0])

    assert system.content.endswith("{{ 7 * 7 }} <b>")
    assert user.content.startswith("{% raw %} 好吗。\n\nA. 是\nB. 否\n")
