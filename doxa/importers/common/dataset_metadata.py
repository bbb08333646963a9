"""Citations and redistribution terms of well-known datasets."""

from doxa_core.domain.question_bank import HOLDOUT_PERCENTS, BankInfo

_KNOWN_DATASETS = (
    BankInfo(
        dataset="gss",
        citation="NORC at the University of Chicago, General Social Survey",
        country="United States",
        redistribution="full",
    ),
    BankInfo(
        dataset="wvs",
        citation="World Values Survey Association, World Values Survey",
        redistribution="gated",
    ),
    BankInfo(
        dataset="eurobarometer",
        citation="European Commission, Eurobarometer, distributed by GESIS",
        redistribution="gated",
    ),
    BankInfo(
        dataset="michigan",
        citation="University of Michigan, Surveys of Consumers",
        country="United States",
        redistribution="gated",
    ),
    BankInfo(
        dataset="opinionsqa",
        citation="Santurkar et al. 2023, OpinionQA, from surveys by Pew Research Center",
        country="United States",
        language="en",
        n_inferred=False,
        redistribution="gated",
    ),
    BankInfo(
        dataset="subpop",
        citation="Suh et al. 2025, SubPOP, from surveys by Pew Research Center and NORC",
        country="United States",
        language="en",
        n_inferred=True,
        redistribution="gated",
    ),
    BankInfo(
        dataset="globalopinionqa",
        citation="Durmus et al. 2023, GlobalOpinionQA, from Pew Research Center and the WVS",
        language="en",
        n_inferred=True,
        redistribution="gated",
    ),
    BankInfo(
        dataset="ntia",
        citation="National Telecommunications and Information Administration, Internet Use Survey",
        country="United States",
        language="en",
        verbatim=False,
        n_inferred=True,
        redistribution="full",
    ),
)


def get_dataset_info(dataset: str) -> BankInfo:
    """Return the metadata of a known `dataset`, in any letter case, or else the default."""
    for info in _KNOWN_DATASETS:
        if info.dataset == dataset.lower():
            return info.model_copy(update={"holdout_percent": HOLDOUT_PERCENTS[info.dataset]})
    return build_default_info(dataset)


def build_default_info(dataset: str) -> BankInfo:
    """Return metadata for a dataset with unknown terms, which allows only aggregates to be
    published.
    """
    return BankInfo(dataset=dataset, redistribution="aggregates_only")
