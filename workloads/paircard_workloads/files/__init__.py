"""Reading a user's files of prompts, conversations and traces."""
