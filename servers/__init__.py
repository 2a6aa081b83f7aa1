"""What answers: vLLM and the simulator. Internal to paircard: nothing here is a stable interface."""
