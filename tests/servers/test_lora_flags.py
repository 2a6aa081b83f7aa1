"""The adapters that a command serves."""

import pytest

from paircard_servers.engines.vllm.flags import lora_adapters


@pytest.mark.parametrize(
    ("args", "names"),
    [
        (["--enable-lora"], []),
        (["--lora-modules", "a=/x.y", "b=/z=1", "-tp", "2"], ["a", "b"]),
        (["--lora_modules=a=/x.y"], ["a"]),
        (["--lora-mod", "a=x"], ["a"]),
        (["--lora-modules", '{"name": "a", "path": "x=y"}', "b=z", ""], ["a", "b"]),
        (["--lora-modules", "a=x", "--lora-modules", "b=y"], ["b"]),
        (["--lora-modules.name", "a", "--lora-modules.path=x", "--lora-modules", "b=y"], ["a"]),
        (["--lora-modules", "{broken"], []),
    ],
)
def test_each_spelling_gives_the_names(args, names):
    assert lora_adapters(args) == names
