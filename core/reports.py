"""What the self-test reports."""

from pydantic import Field

from jointrank.answers import Reply


class Check(Reply):
    """One question, put to every implementation."""

    name: str
    ok: bool
    hashes: dict[str, str | None] = Field(
        description="SHA-256 of the integers that each implementation gave; null if it failed"
    )
    detail: str | None = Field(None, description="Where they differ and both values, or the fault")


class SelfTest(Reply):
    """`ok` if at least two implementations ran every check and all of them agreed."""

    ok: bool
    engines: list[str]
    checks: list[Check]
