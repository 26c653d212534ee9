"""Checking that each party outwaits the next: client > gateway > VAN > bank."""

from collections.abc import Iterator

from ...domain.timeouts import Chain, in_words
from ...settings.provider import ProviderSettings
from ..core import Core
from ..policies import chain_of
from .findings import Finding, Level


def check_chains(core: Core) -> Iterator[Finding]:
    for name, adapter in core.adapters.items():
        chain = chain_of(core.settings, adapter.settings)
        if any(chain):
            yield Finding(f"timeout_chain.{name}", *_judge(chain, adapter.settings))


def _judge(chain: Chain, provider: ProviderSettings) -> tuple[Level, str]:
    if inversions := chain.inversions():
        cause = "or the outer party gives up on payments that then succeed"
        return Level.FAILED, f"Inverted: {'; '.join(inversions)}, {cause}. Correct those timeouts."
    shortest, longest = chain.read_min(), chain.read_max(provider.connect_timeout)
    if shortest > longest:
        detail = (
            f"After connect_timeout ({in_words(provider.connect_timeout)}), the gateway has "
            f"{in_words(longest)} to read, and needs {in_words(shortest)} to outwait the provider. "
            "Widen the chain."
        )
        return Level.FAILED, detail
    if provider.read_timeout > longest:
        detail = f"read_timeout would invert the chain, so it is cut to {in_words(longest)}. Lower it."
        return Level.WARNING, detail
    links = " > ".join(f"{name} {in_words(wait)}" for name, wait in chain._asdict().items() if wait)
    return Level.OK, f"{links}."
