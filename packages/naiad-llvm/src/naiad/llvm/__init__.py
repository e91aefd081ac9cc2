"""LLVM IR text, arithmetic on every number format, and machine code through llvmlite."""
