"""The waits, fences and barriers between threads and engines."""
