"""Where each tile lies: in which registers, or where in shared memory."""
