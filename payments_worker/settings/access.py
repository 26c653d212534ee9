"""Who may call us."""

from typing import Self

from pydantic import Field, model_validator

from .values import Secrets, Section, reveal


class Tokens(Section):
    gateway: Secrets = ()
    operator: dict[str, Secrets] = Field(default_factory=dict)
    viewer: dict[str, Secrets] = Field(default_factory=dict)

    def holders(self) -> list[tuple[str, str, str]]:
        """Each token, with its role and the name that is recorded as the actor."""
        roles = {"gateway": {"gateway": self.gateway}, "operator": self.operator, "viewer": self.viewer}
        return [
            (token, role, name)
            for role, names in roles.items()
            for name, tokens in names.items()
            for token in reveal(tokens)
        ]

    @model_validator(mode="after")
    def _are_distinct(self) -> Self:
        tokens = [token for token, _, _ in self.holders()]
        if len(set(tokens)) < len(tokens):
            raise ValueError("one token is listed twice, so its role or actor would be a guess")
        if "..." in tokens:
            raise ValueError('a token is still "..."; `payments-worker init` makes real ones')
        return self


class Flower(Section):
    host: str = "127.0.0.1"
    port: int = Field(5555, ge=1, le=65535)
    # Where the console links to, if browsers reach Flower at another address than it listens on.
    url: str | None = Field(None, pattern=r"^https?://[^\s@]+$")
