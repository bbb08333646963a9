"""Look up a model's prices, in the study or in the genai-prices list."""

from collections.abc import Sequence
from datetime import UTC, datetime

lazy import genai_prices
lazy from genai_prices.types import ModelPrice, TieredPrices

from doxa_core.domain.billing.prices import Prices, Rates
from doxa_core.domain.study import StudyPrices
from doxa_core.providers.registry import PROVIDERS

_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")


def find_prices(model: str, study_prices: StudyPrices | None = None) -> Prices | None:
    """Return `study_prices` if given, else the current list prices of `model`, else None."""
    now = datetime.now(UTC)
    if study_prices:
        cache_defaults = {"cache_read": study_prices.input, "cache_write": study_prices.input}
        rates = Rates.model_validate(cache_defaults | study_prices.model_dump(exclude_none=True))
        return Prices(
            source="study", as_of=now.date(), tiers=(rates,), batch_tiers=_halve_rates([rates])
        )
    prefix, _, name = model.partition("/")
    # The price list would match a self-hosted model to a hosted provider's price.
    if (provider := PROVIDERS.get(prefix)) is None or provider.kind != "vendor":
        return None

    try:
        listed_model = genai_prices.calc_price(
            genai_prices.Usage(), name, provider_id=provider.listed_as or prefix
        ).model
    except LookupError:
        return None
    if not (tiers := _convert_to_tiers(listed_model.get_prices(now))):
        return None
    batch_tiers = _convert_to_tiers(listed_model.get_prices(now, {"processing": "batch"}))
    return Prices(
        source=f"genai-prices {genai_prices.__version__}",
        as_of=now.date(),
        tiers=tiers,
        # The price list repeats the full rate if it has no batch rate, but providers charge half.
        batch_tiers=_halve_rates(tiers) if batch_tiers == tiers else batch_tiers,
    )


def _halve_rates(tiers: Sequence[Rates]) -> tuple[Rates, ...]:
    return tuple(
        Rates(above=tier.above, **{kind: getattr(tier, kind) / 2 for kind in _TOKEN_KINDS})
        for tier in tiers
    )


def _convert_to_tiers(model_price: ModelPrice) -> tuple[Rates, ...]:
    if model_price.input_mtok is None or model_price.output_mtok is None:
        return ()
    prices_by_kind: dict[str, dict[int, float]] = {}
    for kind in _TOKEN_KINDS:
        price = getattr(model_price, f"{kind}_mtok")
        if isinstance(price, TieredPrices):
            prices_by_kind[kind] = {0: float(price.base)} | {
                tier.start: float(tier.price) for tier in price.tiers
            }
        else:
            prices_by_kind[kind] = prices_by_kind["input"] if price is None else {0: float(price)}
    return tuple(
        Rates(
            above=above,
            **{
                kind: prices[max(start for start in prices if start <= above)]
                for kind, prices in prices_by_kind.items()
            },
        )
        for above in sorted({*prices for prices in prices_by_kind.values()})
    )
