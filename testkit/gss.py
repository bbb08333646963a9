"""Six margins of the General Social Survey 2024, by NORC at the University of Chicago."""

from doxa_core.domain.persona import Persona
from testkit.paths import GSS_DATA

ATTRIBUTES = ["sex", "age", "race", "degree", "region", "partyid"]


def load_margins_and_respondents():
    """Return the weighted margins, and a persona of weight 1 per respondent with all six values."""
    import pandas as pd

    respondents = pd.read_csv(
        GSS_DATA / "respondents.csv", usecols=["wtssps", *ATTRIBUTES], dtype=str
    )
    respondents = respondents.apply(pd.to_numeric, errors="coerce").dropna()
    weights = respondents.pop("wtssps")
    respondents["age"] = pd.cut(respondents["age"], [0, 29, 44, 64, 200])
    respondents = respondents.astype(str)
    margins = {
        name: (weights.groupby(respondents[name]).sum() / weights.sum()).to_dict()
        for name in respondents
    }
    rows = respondents.to_dict("records")
    return margins, [Persona(key=f"r{index}", attributes=row) for index, row in enumerate(rows)]
