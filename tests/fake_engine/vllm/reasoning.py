from types import SimpleNamespace

ReasoningParserManager = SimpleNamespace(list_registered=lambda: ["qwen3"])
