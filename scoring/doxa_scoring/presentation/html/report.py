"""The report page of one result. templates/report/ has one file per section."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

from doxa_scoring.evaluation.private_holdout import is_private
from doxa_scoring.presentation.html.charts import Dot
from doxa_scoring.presentation.html.rendering import render_template
from doxa_scoring.schemas.questions import QuestionResult
from doxa_scoring.schemas.result import Result

_MAX_GROUP_SHARE_COUNT = 40_000
"""Above this many group shares, per-question group tables are omitted to limit the file size."""

_BASELINE_LABELS = {
    "random": "Random answers",
    "uniform": "Equal shares",
    "first_option": "Always the first option",
    "human_mode": "Always the people’s favourite",
    "question_blind": "Blind to the question",
}


@dataclass(frozen=True)
class ReportPage:
    result: Result
    disclosure: str = ""
    questions_url: str | None = None
    """URL prefix of the service's question pages, to which a question's index is appended."""

    def render_page(self, leaderboard_url: str | None = None) -> str:
        """Render a self-contained HTML document."""
        return render_template(
            "report.html",
            run=self.result.run,
            body=self.render_body(),
            leaderboard_url=leaderboard_url,
        )

    def render_body(self) -> str:
        return render_template("report/body.html", report=self, result=self.result)

    def build_score_dots(self, metric: str) -> list[Dot]:
        """Return the panel's `metric` ("sps" or "ndam") and its reference scores, highest first."""
        scores, anchors = self.result.scores, self.result.anchors
        if not (scores and anchors):
            return []
        panel_score = getattr(scores, metric)
        ceiling = getattr(anchors.split_half, metric, None)
        if metric == "sps":
            ceiling = anchors.ceiling.value if anchors.ceiling else None
        reference_points = [
            ("Ceiling: people against people", ceiling, "people"),
            ("Noise floor: a perfect panel", getattr(anchors.noise_floor, metric, None), "floor"),
            *(
                (_get_baseline_label(name), getattr(baseline, metric), "baseline")
                for name, baseline in anchors.baselines.items()
            ),
        ]
        dots = [
            Dot(label, value, css_class=css_class)
            for label, value, css_class in reference_points
            if value is not None
        ]
        if panel_score.value is not None:
            dots.append(
                Dot(
                    "This panel", panel_score.value, panel_score.low, panel_score.high, "panel lead"
                )
            )
        return sorted(dots, key=lambda dot: -dot.value)

    @cached_property
    def questions_by_parity(self) -> list[tuple[int, QuestionResult]]:
        """Pairs of index and question, by ascending NDAM. Unscored questions come last."""

        def get_parity(indexed_question: tuple[int, QuestionResult]) -> float:
            metrics = indexed_question[1].metrics
            return inf if metrics is None or metrics.ndam is None else metrics.ndam

        return sorted(enumerate(self.result.questions), key=get_parity)

    @cached_property
    def has_group_tables(self) -> bool:
        share_count = sum(
            len(question.options) * len(question.groups) for question in self.result.questions
        )
        return share_count <= _MAX_GROUP_SHARE_COUNT and len(self.result.questions) <= 500

    def get_withholding_reason(self, question: QuestionResult) -> str | None:
        """Return "restricted" or "private" if part of `question` was redacted, else None."""
        if not self.result.redacted:
            return None
        info = self.result.datasets.get(question.dataset)
        if info and info.redistribution != "full":
            return "restricted"
        return "private" if is_private(question, self.result.datasets) else None


def _get_baseline_label(name: str) -> str:
    return _BASELINE_LABELS.get(name, name.replace("_", " ").capitalize())
