/* The primitives of vectors.h for any processor: four lanes of SSE2 or NEON, or one. */

FT_INLINE ft_floats ft_select(ft_ints mask, ft_floats a, ft_floats b) {
    return ft_from_bits((mask & ft_bits(a)) | (~mask & ft_bits(b)));
}

#if FT_LANES == 4 && defined(__SSE2__)
#include <emmintrin.h>
#define ft_max _mm_max_ps
#define ft_min _mm_min_ps
#define ft_sqrt _mm_sqrt_ps
#elif FT_LANES == 4 && defined(__aarch64__)
#include <arm_neon.h>
#define ft_max(a, b) ((ft_floats)vmaxq_f32((float32x4_t)(a), (float32x4_t)(b)))
#define ft_min(a, b) ((ft_floats)vminq_f32((float32x4_t)(a), (float32x4_t)(b)))
#define ft_sqrt(a) ((ft_floats)vsqrtq_f32((float32x4_t)(a)))
#else
FT_INLINE ft_floats ft_max(ft_floats a, ft_floats b) { return ft_select(ft_less(a, b), b, a); }
FT_INLINE ft_floats ft_min(ft_floats a, ft_floats b) { return ft_select(ft_less(a, b), a, b); }
FT_INLINE ft_floats ft_sqrt(ft_floats a) {
    FT_EACH_LANE FT_LANE(a, lane) = sqrtf(FT_LANE(a, lane));
    return a;
}
#endif

static void ft_prepare(void) {}

FT_INLINE ft_ints ft_max_ints(ft_ints a, ft_ints b) { return a ^ ((a ^ b) & ft_less_ints(a, b)); }
FT_INLINE ft_ints ft_min_ints(ft_ints a, ft_ints b) { return b ^ ((a ^ b) & ft_less_ints(a, b)); }

/* With so few lanes a sorting network loses to a radix sort, so these are never run. */
#define ft_swap_lanes(a, bits) (a)
#define ft_pick_lanes(bit, a, b) (a)

FT_INLINE ft_ints ft_running_sums(ft_ints a) {
#if FT_LANES == 4 && defined(__SSE2__)
    a = ft_plus(a, (ft_ints)_mm_slli_si128((__m128i)a, 4));
    a = ft_plus(a, (ft_ints)_mm_slli_si128((__m128i)a, 8));
#elif FT_LANES == 4
    a = ft_plus(a, (ft_ints){0, a[0], a[1], a[2]});
    a = ft_plus(a, (ft_ints){0, 0, a[0], a[1]});
#endif
    return a;
}

FT_INLINE void ft_add4(double *p, double a, double b, double c, double d) {
    p[0] += a, p[1] += b, p[2] += c, p[3] += d;
}

FT_INLINE void ft_transpose(const uint32_t *const *lists, ptrdiff_t first, ft_ints *out) {
    for (int j = 0; j < FT_BLOCK; j++)
        FT_EACH_LANE FT_LANE(out[j], lane) = (int32_t)lists[lane][first + j];
}

FT_INLINE void ft_lookup(const int32_t *table, ptrdiff_t n, const uint32_t *const *lists,
                         ptrdiff_t n_lists, ptrdiff_t first, const ft_ints *entries, ft_ints *out) {
    FT_UNROLLED for (int j = 0; j < FT_BLOCK; j++) {
        ft_ints found = {0};
        FT_EACH_LANE FT_LANE(found, lane) = table[FT_ROW(lists[lane][first + j])];
        out[j] = found;
    }
}

FT_INLINE uint32_t ft_lane_bits(ft_ints mask) {
#if FT_LANES == 4 && defined(__SSE2__)
    return _mm_movemask_ps(ft_from_bits(mask));
#else
    uint32_t bits = 0;
    FT_UNROLLED FT_EACH_LANE bits |= FT_LANE(mask, lane) & 1 << lane;
    return bits;
#endif
}

/* Without a shift for each lane, looking up one code at a time is quicker. */
#define ft_are_coded(codes, set) ft_splat_int(0)

FT_INLINE ptrdiff_t ft_store_selected(int32_t *to, ft_ints a, ft_ints mask) {
    ptrdiff_t count = 0;
    FT_UNROLLED FT_EACH_LANE to[count] = FT_LANE(a, lane), count -= FT_LANE(mask, lane);
    return count;
}

FT_INLINE void ft_partition(char *items, size_t size, ptrdiff_t n, const uint16_t *sides,
                            char *spare) {
    ft_finish_partition(items, size, n, sides, spare, 0, 0);
}

FT_INLINE void ft_partition_renumber(uint32_t *list, ptrdiff_t n, ptrdiff_t n_left,
                                     const ft_renumbering *renumbering, uint32_t *spare) {
    const int32_t *table = renumbering->table;
    for (ptrdiff_t i = 0, right = 0; i < n; i++) {
        uint32_t found = (uint32_t)table[FT_ROW(list[i])];
        list[i - right] = spare[right] = (list[i] & FT_RANK_MASK) | FT_ROW(found);
        right += found >> 31;
    }
    for (ptrdiff_t i = n_left; i < n; i++) list[i] = spare[i - n_left];
}
