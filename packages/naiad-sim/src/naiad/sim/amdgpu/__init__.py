"""Translates LLVM IR with AMD's intrinsics into the engine's instructions."""
