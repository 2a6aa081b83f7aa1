from types import SimpleNamespace

ToolParserManager = SimpleNamespace(list_registered=lambda: ["hermes"])
