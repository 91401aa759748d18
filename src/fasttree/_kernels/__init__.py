"""The engine, and the other compiled kernels around `_splitter`. docs/architecture.md maps them."""
