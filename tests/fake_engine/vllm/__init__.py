"""Stands in for vLLM in tests: the simulator, behind vLLM's command line, log and /server_info."""
