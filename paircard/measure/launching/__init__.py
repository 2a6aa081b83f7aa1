"""Starting the servers of launched arms: their GPUs and memory, their commands, and their turns."""
