"""The checks that a measurement must pass before its speed means anything."""
