"""The seeded prompts that paircard writes itself."""
