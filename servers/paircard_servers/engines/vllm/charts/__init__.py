"""The charts and operators that write vLLM's command line themselves, each read as its templates would."""
