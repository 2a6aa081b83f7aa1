"""How a pair is measured: its protocol, its rounds, and how long they take."""
