"""Which optional request fields a server takes. The handshake finds that out, and a result saves it."""

from collections.abc import Iterable
from typing import Self

import msgspec
from msgspec.structs import replace

# An engine that lacks such a field gives the same without being asked, or in another way.
_GIVEN_UNASKED_BY_OTHERS = ("prompt_token_ids", "draft_report")


class ExtraFields(msgspec.Struct, frozen=True, omit_defaults=True):
    """The request fields that an engine has added to the API. Each engine supplies its own.

    A name is None, and a flag is False, where the engine has no such field.
    """

    # The field for a text that keeps requests with different values apart in the prefix cache.
    cache_salt: str | None = None
    # The flag that puts the token ids into the stream.
    token_ids: str | None = None
    # The flag that adds the prompt's token ids, where that one does not.
    prompt_token_ids: str | None = None
    # The flag that makes log-probabilities name each token by its id.
    logprobs_by_id: str | None = None
    # Whether it names them only by their text. That is enough to test how it samples.
    logprobs_by_text: bool = False
    # The flag that makes a reply tell its drafts, where no counter does.
    draft_report: str | None = None
    # The stream's option that puts the usage into each chunk.
    running_usage: str | None = None
    # The flag that lets a reply run past its end token. It is sent also when false, to overrule a default.
    ignore_eos: str | None = None
    # Whether it takes an empty list of stop strings, which is sent for the same reason.
    empty_stop: bool = False
    # Whether it takes every penalty of NEUTRAL_SAMPLING, so that a load can switch them all off.
    penalties: bool = False

    def shared_with(self, others: Iterable["ExtraFields"]) -> Self:
        """Only those of these fields that all the others have too, under whichever name."""
        kept = msgspec.to_builtins(self)
        for other in others:
            kept = {
                purpose: value
                for purpose, value in kept.items()
                if getattr(other, purpose) or purpose in _GIVEN_UNASKED_BY_OTHERS
            }
        return type(self)(**kept)


class Capabilities(msgspec.Struct, frozen=True):
    """The defaults are those of a server that has the API's own fields, and no others."""

    # Whether it may be asked for the token counts at the end of a stream.
    usage: bool = True
    extra_fields: ExtraFields = ExtraFields()
    # The name that it wants for the output limit. None stands for the API's usual one.
    limit_field: str | None = None
    # The usual fields that it refuses, of `seed` and `top_p`.
    omitted: tuple[str, ...] = ()

    def shared_with(self, others: Iterable["Capabilities"]) -> Self:
        """What this server and all the others can do. Its own names for the fields stay."""
        everyone: list[Capabilities] = [self, *others]
        return replace(
            self,
            usage=all(server.usage for server in everyone),
            extra_fields=self.extra_fields.shared_with(server.extra_fields for server in everyone),
            omitted=tuple(sorted({name for server in everyone for name in server.omitted})),
        )

    def without_running_usage(self) -> Self:
        return replace(self, extra_fields=replace(self.extra_fields, running_usage=None))
