"""How a user starts a service: scripts, systemd units, containers, Compose files and Kubernetes objects.

They are read as commands and never run. Nothing here knows an engine.
"""
