"""How the time and memory of compiling for a GPU grow with a kernel's length and its tiles."""
