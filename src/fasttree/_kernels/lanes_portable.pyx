"""The vector loops for any processor."""

include "lanes.pxi"
