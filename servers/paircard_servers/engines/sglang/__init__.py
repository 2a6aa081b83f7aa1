"""SGLang: its flags, its speculation, its routes and its log."""
