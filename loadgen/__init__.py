"""Sending and timing requests. Internal to paircard: nothing here is a stable interface."""
