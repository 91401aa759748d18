"""The compiled kernels around `_splitter`. docs/architecture.md maps them."""
