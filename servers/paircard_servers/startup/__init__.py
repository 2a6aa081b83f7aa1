"""How a user starts a service: scripts, containers and systemd units, read as commands and never run."""
