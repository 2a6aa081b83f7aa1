"""All that paircard knows about particular inference engines. No code elsewhere asks which one it meets."""
