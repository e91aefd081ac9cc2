"""How the time and memory of compiling grow with a kernel's length and its tiles."""
