"""The APIs that paircard speaks. To add one, subclass `Codec` in a file of its own and list it here."""

from typing import TYPE_CHECKING, Literal

from paircard_loadgen.apis.chat import ChatCodec
from paircard_loadgen.apis.codec import Codec
from paircard_loadgen.apis.completions import CompletionsCodec
from paircard_loadgen.apis.responses import ResponsesCodec

# The keys are the values of `load.api` and `--api`.
CODECS: dict[str, Codec] = {
    "chat": ChatCodec(),
    "completions": CompletionsCodec(),
    "responses": ResponsesCodec(),
}

# The name of an API. At run time it is a Literal of the names above, so that msgspec validates it.
if TYPE_CHECKING:
    Api = str
else:
    Api = Literal[*CODECS]
