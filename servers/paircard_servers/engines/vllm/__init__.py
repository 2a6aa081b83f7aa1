"""vLLM: the engine that paircard can launch."""
