"""Times the scopes inside kernels."""
