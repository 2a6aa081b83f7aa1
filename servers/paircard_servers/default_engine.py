"""The engine of a plan that names none. Plans are read without the engines, so its name stands here."""

DEFAULT_ENGINE = "vllm"
