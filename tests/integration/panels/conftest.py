import pytest

from testkit.studies import make_question_text

SCALE = {"Love it": "favourable", "It is fine": "", "Hate it": "critical"}


@pytest.fixture
def injected_study(study, simulator):
    """Write a study whose human and model shares are 38%, 32% and 30% on every question."""

    def write_study(
        *, questions=6, personas=0, samples=100, top=None, simulator_config=None, **model
    ):
        shares = dict(zip(SCALE, (0.38, 0.32, 0.3), strict=True))
        simulator.configure(shares=shares, **simulator_config or {})
        # With concurrency=1, calls consume the simulator's seeded draws in a deterministic order.
        path = study(personas=personas, samples=samples, top=top, concurrency=1, **model)
        rows = [
            f"q{number},{make_question_text(number)},{option},{role},{shares[option]},1000"
            for number in range(questions)
            for option, role in SCALE.items()
        ]
        path.with_name("bank.csv").write_text(
            "\n".join(["question,text,option,role,share,n", *rows])
        )
        return path

    return write_study
