"""A comparison as a document: its opening, its sections and its charts."""
