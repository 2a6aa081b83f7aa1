"""Spreading one load over several processes, on this machine or on a Ray cluster."""
