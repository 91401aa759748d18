# The primitives of `vectors.h`, which says what each does. Cython takes the vector types for
# scalars, and the C compiler's own operators act on all their lanes.

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from ..runtime.worker cimport intp

cdef extern from "vectors.h" nogil:
    ctypedef float floats "ft_floats"
    ctypedef int ints "ft_ints"
    ctypedef double doubles "ft_halves"
    enum:
        DOUBLE_LANES "FT_DOUBLE_LANES"
        LANES "FT_LANES"
        BLOCK "FT_BLOCK"
        TESTS_CODES "(FT_LANES > 4)"  # whether `are_coded` may be used
    floats splat "ft_splat"(float)
    ints splat_int "ft_splat_int"(int32_t)
    floats load "ft_load"(const float*)
    ints load_ints "ft_load_ints"(const void*)
    void store "ft_store"(float*, floats)
    void store_ints "ft_store_ints"(void*, ints)
    floats to_floats "ft_to_floats"(ints)
    ints plus "ft_plus"(ints, ints)
    ints minus "ft_minus"(ints, ints)
    ints less "ft_less"(floats, floats)
    ints equal "ft_equal"(ints, ints)
    floats keep "ft_keep"(ints, floats)
    floats select "ft_select"(ints, floats, floats)
    floats absolute "ft_abs"(floats)
    floats larger "ft_max"(floats, floats)
    floats smaller "ft_min"(floats, floats)
    floats load_scaled "ft_load_scaled"(const double*, double, double)
    ints bits_of "ft_bits"(floats)
    ints less_ints "ft_less_ints"(ints, ints)
    floats root "ft_sqrt"(floats)
    floats log_growth "ft_log_growth"(floats, floats)
    void add4 "ft_add4"(double*, double, double, double, double)
    void transpose "ft_transpose"(const uint32_t**, intp, ints*)
    void lookup "ft_lookup"(const int32_t*, intp, const uint32_t**, intp, intp, const ints*, ints*)
    void lookup_row "ft_lookup_row"(const int32_t*, const uint32_t**, intp, ints*)
    void prepare "ft_prepare"()
    void partition "ft_partition"(char*, size_t, intp, const uint16_t*, char*)
    ints select_ints "ft_select_ints"(ints, ints, ints)
    float largest_lane "ft_largest_lane"(floats)
    uint32_t lane_bits "ft_lane_bits"(ints)
    ints lane_numbers "ft_lane_numbers"()
    ints are_coded "ft_are_coded"(const uint8_t*, const uint32_t*)
    intp store_selected "ft_store_selected"(int32_t*, ints, ints)
    void store_narrow "ft_store_narrow"(uint16_t*, ints)
    ints larger_ints "ft_max_ints"(ints, ints)
    ints smaller_ints "ft_min_ints"(ints, ints)
    int32_t largest_int "ft_largest_int"(ints)
    int32_t last_lane "ft_last_lane"(ints)
    ints swap_lanes "ft_swap_lanes"(ints, int)
    ints pick_lanes "ft_pick_lanes"(int, ints, ints)
    ints running_sums "ft_running_sums"(ints)
    ints plus_if_less "ft_plus_if_less"(ints, ints, ints, int32_t)
    doubles splat_double "ft_splat_double"(double)
    doubles load_doubles "ft_load_doubles"(const double*)
    doubles load_widened "ft_load_widened"(const float*)
    doubles load_whole "ft_load_whole"(const int32_t*)
    doubles look_up "ft_look_up"(const double*, const int32_t*)
    doubles least_of "ft_least_of"(doubles, doubles)
    doubles greatest_of "ft_greatest_of"(doubles, doubles)
    doubles double_lane_numbers "ft_double_lane_numbers"()
    void store_whole "ft_store_whole"(int32_t*, doubles)
    void store_doubles "ft_store_doubles"(double*, doubles)
    doubles pick_if_at_most "ft_pick_if_at_most"(doubles, doubles, doubles, doubles)
    ctypedef struct Renumbering "ft_renumbering":
        pass
    void start_renumbering "ft_start_renumbering"(Renumbering*, const int32_t*, intp)
    void partition_renumber "ft_partition_renumber"(
        uint32_t*, intp, intp, const Renumbering*, uint32_t*
    )
