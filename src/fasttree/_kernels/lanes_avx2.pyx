"""The vector loops for x86-64 with AVX2 and FMA. Check the processor before the import."""

include "lanes.pxi"
