"""The charts and operators that write vLLM's command line themselves, each read as its templates would."""

TRACING_LEFT_OUT = (
    "Left out tracing. To measure with it, add --otlp-traces-endpoint and --collect-detailed-traces "
    "to engine.args."
)
