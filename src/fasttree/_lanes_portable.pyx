"""The vector loops for any processor."""

include "_lanes.pxi"
