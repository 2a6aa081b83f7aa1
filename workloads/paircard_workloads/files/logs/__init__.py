"""Request logs. Each program's layout gives `Call`s, whose bodies are read as the rows of any prompt file."""
