"""Reading a user's prompt file."""
