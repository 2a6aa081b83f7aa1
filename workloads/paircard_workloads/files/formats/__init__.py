"""File formats. Each reader yields a file's rows, and with each row its place, such as "line 12"."""
