"""What a call cost, from the price list that ships inside genai-prices. Nothing is fetched."""

from controlplane.agents.model import Model
from controlplane.agents.transcript import Usage


def cost(model: Model, usage: Usage, url: str) -> float | None:
    """US dollars, or None if the price is unknown. `url` is the server that answered."""
    if model.price is not None:
        return (usage["input"] * model.price[0] + usage["output"] * model.price[1]) / 1_000_000

    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage["input"],
        output_tokens=usage["output"],
        cache_read_tokens=usage["cache_read"],
        cache_write_tokens=usage["cache_write"],
    )
    try:
        try:
            price = genai_prices.calc_price(tokens, model.name, provider_api_url=url)
        except LookupError:
            # A gateway in front of the provider's own models.
            provider = "aws" if model.provider == "bedrock" else model.provider
            price = genai_prices.calc_price(tokens, model.name, provider_id=provider)
    except (LookupError, ValueError):
        return None
    return float(price.total_price)
