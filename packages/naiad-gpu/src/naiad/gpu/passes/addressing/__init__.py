"""What is known of each access's addresses, and the fast paths that follow."""
