VLLM_USE_V2_MODEL_RUNNER: bool | None = None
