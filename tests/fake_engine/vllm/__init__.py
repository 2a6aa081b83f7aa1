"""Stands in for vLLM in tests: the simulator, behind vLLM's command line, log and /server_info.

It also has the objects that paircard's probe looks at. It is started hundreds of times, so it imports little.
"""

__version__ = "0.26.0"
