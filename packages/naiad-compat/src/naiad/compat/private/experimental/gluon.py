raise ImportError(
    "Gluon is not supported by naiad: it exposes the layouts of Triton's own compiler. "
    "Write the kernel with triton.language instead.",
    name="triton.experimental.gluon",
)
