"""A run's tallies as flat arrays, indexed by question, persona and outcome."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxa_core.domain.design import Design, Indexes
from doxa_core.domain.manifest import NEUTRAL
from doxa_core.domain.outcome import REFUSAL, TRUNCATED
from doxa_core.parsing.elicitation import get_elicitation
from doxa_core.storage.repositories.tallies import Tallies
from doxa_scoring.statistics.metrics import Floats, divide_or_nan
from doxa_scoring.statistics.persona_responses import PersonaMask, PersonaResponses


class AudienceSize(NamedTuple):
    """The personas that are asked a question and have a nonzero weight."""

    weight: float
    persona_count: int


class TallyAggregator:
    """Sums the tallies of one condition.

    The `row_*` arrays have one element per observed (question, persona, outcome), in that order.
    The `cell_*` and `*_counts` arrays have one per observed (question, persona). The `slot_*`
    arrays have one per option, with the options of all questions concatenated.
    """

    def __init__(self, design: Design, tallies: Tallies, condition: str = NEUTRAL) -> None:
        self._design = design
        self._condition_index = design.manifest.conditions.index(condition)
        self.is_probabilistic = get_elicitation(design.manifest.elicitation).is_probabilistic
        option_counts = [len(question.options) for question in design.questions]
        self.question_count = len(option_counts)
        self.first_slots = np.concatenate([[0], np.cumsum(option_counts)])
        self.slot_questions = np.repeat(np.arange(self.question_count), option_counts)

        panel, personas = design.metadata.panel, design.personas
        self._weights = _scale_weights([persona.weight for persona in personas])
        self._weight_overrides = {
            index: _scale_weights([panel.get_weight(persona, question.key) for persona in personas])
            for index, question in enumerate(design.questions)
            if question.key in panel.weights
        }

        is_selected = tallies.condition == self._condition_index
        outcome_count = max(option_counts) - TRUNCATED
        tally_cells = (tallies.question * len(personas) + tallies.persona)[is_selected]
        row_keys, tally_rows = np.unique(
            tally_cells * outcome_count + tallies.outcome[is_selected] - TRUNCATED,
            return_inverse=True,
        )
        self.row_samples = sum_by_bin(tally_rows, len(row_keys), tallies.samples[is_selected])
        self.row_outcomes = row_keys % outcome_count + TRUNCATED
        self._cell_keys, self.row_cells = np.unique(row_keys // outcome_count, return_inverse=True)
        self.cell_questions, self.cell_personas = np.divmod(self._cell_keys, len(personas))
        self.cell_weights = self._weights[self.cell_personas]
        for index, weights in self._weight_overrides.items():
            cells = slice(*np.searchsorted(self.cell_questions, [index, index + 1]))
            self.cell_weights[cells] = weights[self.cell_personas[cells]]
        # A response is an answer or a refusal. Samples also include the unparsed and truncated.
        self.sample_counts, self.response_counts, self.answer_counts = (
            self.sum_by_cell(self.row_samples * (self.row_outcomes >= min_outcome))
            for min_outcome in (TRUNCATED, REFUSAL, 0)
        )

    def sum_by_cell(self, row_values: Floats) -> Floats:
        return sum_by_bin(self.row_cells, len(self._cell_keys), row_values)

    def sum_by_question(self, cell_values: Floats | NDArray[np.bool_]) -> Floats:
        return sum_by_bin(self.cell_questions, self.question_count, cell_values)

    def compute_response_weights(self, mask: PersonaMask) -> Floats:
        """Return by cell the weight of one response: an equal part of its persona's weight."""
        cell_weights = self.cell_weights * mask[self.cell_personas]
        return np.nan_to_num(divide_or_nan(cell_weights, self.response_counts))

    def get_persona_responses(
        self, question_index: int, *, include_refusals: bool = False
    ) -> PersonaResponses:
        """With `include_refusals`, refusals count as an extra option after the last."""
        cell_range = np.searchsorted(self.cell_questions, [question_index, question_index + 1])
        rows = np.arange(*np.searchsorted(self.row_cells, cell_range))
        rows = rows[self.row_outcomes[rows] >= (REFUSAL if include_refusals else 0)]
        cells, samples = self.row_cells[rows], self.row_samples[rows]
        option_count = len(self._design.questions[question_index].options) + include_refusals
        weights = np.zeros((option_count, len(self._weights)))
        # The outcome code of a refusal, −1, indexes the last row.
        weights[self.row_outcomes[rows], self.cell_personas[cells]] = (
            samples * self.cell_weights[cells] / self.response_counts[cells]
        )
        answer_counts = sum_by_bin(self.cell_personas[cells], len(self._weights), samples)
        persona_weights = self._weight_overrides.get(question_index, self._weights)
        audience_weights = persona_weights[self._design.get_audience(question_index)]
        is_population_sample = self._design.metadata.panel.kind == "weighted"
        is_clustered = is_population_sample and np.count_nonzero(audience_weights) > 1
        return PersonaResponses(answer_counts, weights, self.is_probabilistic, bool(is_clustered))

    def compute_off_option_mass(self, off_options: Tallies, mask: PersonaMask) -> Floats:
        """Return by question the mean probability that the answers assign to no option."""
        is_selected = off_options.condition == self._condition_index
        keys = off_options.question * len(self._weights) + off_options.persona
        cells = np.searchsorted(self._cell_keys, keys[is_selected])
        cell_masses = sum_by_bin(cells, len(self._cell_keys), off_options.samples[is_selected])
        response_weights = self.compute_response_weights(mask)
        masses = divide_or_nan(
            self.sum_by_question(response_weights * cell_masses),
            self.sum_by_question(response_weights * self.answer_counts),
        )
        return np.clip(masses, 0, 1)

    def measure_audiences(self, mask: PersonaMask) -> dict[int, AudienceSize]:
        """Return by question index each nonempty audience among the personas in `mask`."""

        def measure_audience(question_index: int, persona_weights: Floats) -> AudienceSize:
            weights = (persona_weights * mask)[self._design.get_audience(question_index)]
            return AudienceSize(float(weights.sum()), int(np.count_nonzero(weights)))

        indexes_by_universe = defaultdict(list)
        for index, question in enumerate(self._design.questions):
            indexes_by_universe[question.universe].append(index)
        audiences: dict[int, AudienceSize] = {}
        for indexes in indexes_by_universe.values():
            audiences |= dict.fromkeys(indexes, measure_audience(indexes[0], self._weights))
        for index, weights in self._weight_overrides.items():
            audiences[index] = measure_audience(index, weights)
        return {index: audience for index, audience in audiences.items() if audience.weight}


def sum_by_bin(bins: Indexes, bin_count: int, values: Floats | NDArray[np.bool_]) -> Floats:
    return np.bincount(bins, values, minlength=bin_count).astype(np.float64, copy=False)


def _scale_weights(weights: list[float]) -> Floats:
    return np.array(weights, dtype=np.float64) / max(weights)
