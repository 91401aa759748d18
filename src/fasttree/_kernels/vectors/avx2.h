/* The primitives of vectors.h for x86-64 with AVX2: eight lanes. */

#define ft_max _mm256_max_ps
#define ft_min _mm256_min_ps
#define ft_sqrt _mm256_sqrt_ps
#define ft_max_ints(a, b) ((ft_ints)_mm256_max_epi32((__m256i)(a), (__m256i)(b)))
#define ft_min_ints(a, b) ((ft_ints)_mm256_min_epi32((__m256i)(a), (__m256i)(b)))

FT_INLINE ft_floats ft_select(ft_ints mask, ft_floats a, ft_floats b) {
    return _mm256_blendv_ps(b, a, ft_from_bits(mask));
}

FT_INLINE ft_ints ft_swap_lanes(ft_ints a, int bits) {
    if (bits == 1) return (ft_ints)_mm256_shuffle_epi32((__m256i)a, 0xb1);
    if (bits == 2) return (ft_ints)_mm256_shuffle_epi32((__m256i)a, 0x4e);
    if (bits == 3) return (ft_ints)_mm256_shuffle_epi32((__m256i)a, 0x1b);
    return (ft_ints)_mm256_permutevar8x32_epi32((__m256i)a, (__m256i)(ft_lane_numbers() ^ bits));
}

FT_INLINE ft_ints ft_pick_lanes(int bit, ft_ints a, ft_ints b) {
    if (bit == 1) return (ft_ints)_mm256_blend_epi32((__m256i)b, (__m256i)a, 0xaa);
    if (bit == 2) return (ft_ints)_mm256_blend_epi32((__m256i)b, (__m256i)a, 0xcc);
    return (ft_ints)_mm256_blend_epi32((__m256i)b, (__m256i)a, 0xf0);
}

FT_INLINE ft_ints ft_running_sums(ft_ints a) { /* within each half, and then across */
    a = ft_plus(a, (ft_ints)_mm256_slli_si256((__m256i)a, 4));
    a = ft_plus(a, (ft_ints)_mm256_slli_si256((__m256i)a, 8));
    __m256i totals = _mm256_shuffle_epi32((__m256i)a, 0xff);
    return ft_plus(a, (ft_ints)_mm256_permute2x128_si256(totals, totals, 0x08));
}

FT_INLINE void ft_add4(double *p, double a, double b, double c, double d) {
    _mm256_storeu_pd(p, _mm256_add_pd(_mm256_loadu_pd(p), _mm256_setr_pd(a, b, c, d)));
}

FT_INLINE void ft_transpose(const uint32_t *const *lists, ptrdiff_t first, ft_ints *out) {
    __m256 r[4];
    for (int i = 0; i < 4; i++)
        r[i] = _mm256_insertf128_ps(
            _mm256_castps128_ps256(_mm_loadu_ps((const float *)lists[i] + first)),
            _mm_loadu_ps((const float *)lists[i + 4] + first), 1);
    __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpackhi_ps(r[0], r[1]);
    __m256 c = _mm256_unpacklo_ps(r[2], r[3]), d = _mm256_unpackhi_ps(r[2], r[3]);
    out[0] = (ft_ints)_mm256_shuffle_ps(a, c, 0x44);
    out[1] = (ft_ints)_mm256_shuffle_ps(a, c, 0xee);
    out[2] = (ft_ints)_mm256_shuffle_ps(b, d, 0x44);
    out[3] = (ft_ints)_mm256_shuffle_ps(b, d, 0xee);
}

/* table[row] in a table of up to 16 values, which stays in registers. */
FT_INLINE __m256i ft_pick(const int32_t *table, ptrdiff_t n, __m256i row) {
    __m256 low = _mm256_permutevar8x32_ps(_mm256_loadu_ps((const float *)table), row);
    if (n <= 8) return (__m256i)low;
    __m256 high = _mm256_permutevar8x32_ps(_mm256_loadu_ps((const float *)table + 8), row);
    return (__m256i)_mm256_blendv_ps(low, high, (__m256)_mm256_slli_epi32(row, 28));
}

/* table[row] for the entries ENTRY(0) to ENTRY(7). Eight loads are quicker than the gather
 * instruction on many processors. */
#define FT_ONE(entry) _mm256_castps_si256(_mm256_broadcast_ss((const float *)table + FT_ROW(entry)))
#define FT_PAIR(ENTRY, a, bit) _mm256_blend_epi32(FT_ONE(ENTRY(a)), FT_ONE(ENTRY(a + 1)), bit)
#define FT_GATHER(ENTRY) _mm256_blend_epi32( \
    _mm256_blend_epi32(FT_PAIR(ENTRY, 0, 0x02), FT_PAIR(ENTRY, 2, 0x08), 0x0c), \
    _mm256_blend_epi32(FT_PAIR(ENTRY, 4, 0x20), FT_PAIR(ENTRY, 6, 0x80), 0xc0), 0xf0)
#define FT_ACROSS(lane) lists[lane][first + j]
#define FT_ALONG(k) list[i + k]

FT_INLINE void ft_lookup(const int32_t *table, ptrdiff_t n, const uint32_t *const *lists,
                         ptrdiff_t n_lists, ptrdiff_t first, const ft_ints *entries, ft_ints *out) {
    FT_UNROLLED for (int j = 0; j < FT_BLOCK; j++)
        out[j] = (ft_ints)(n <= 16 ? ft_pick(table, n, (__m256i)entries[j]) : FT_GATHER(FT_ACROSS));
}

/* For each mask, the lanes whose bit is clear and then those whose bit is set, in order. */
static int32_t ft_order32[256][8], ft_order64[16][8];

static void ft_prepare(void) {
    for (int mask = 0; mask < 256; mask++)
        for (int side = 0, slot = 0; side < 2; side++)
            for (int lane = 0; lane < 8; lane++)
                if ((mask >> lane & 1) == side) ft_order32[mask][slot++] = lane;
    for (int mask = 0; mask < 16; mask++)
        for (int slot = 0; slot < 8; slot++)
            ft_order64[mask][slot] = 2 * ft_order32[mask | 0xf0][slot / 2] + slot % 2;
}

FT_INLINE void ft_put(void *to, __m256i values, const int32_t *order) {
    ft_store_ints(to, (ft_ints)_mm256_permutevar8x32_epi32(values, (__m256i)ft_load_ints(order)));
}

#define ft_lane_bits(mask) ((uint32_t)_mm256_movemask_ps(ft_from_bits(mask)))

FT_INLINE ft_ints ft_are_coded(const uint8_t *codes, const uint32_t *set) {
    __m128i shift = _mm_cvtsi32_si128(FT_SHIFT_OF(codes));
    __m256i low = _mm256_srl_epi64((__m256i)ft_load_ints(FT_WORD_OF(codes)), shift);
    __m256i high = _mm256_srl_epi64((__m256i)ft_load_ints(FT_WORD_OF(codes) + 32), shift);
    __m256 mixed = _mm256_shuffle_ps((__m256)low, (__m256)high, 0x88);
    ft_ints code = (ft_ints)_mm256_permute4x64_epi64((__m256i)mixed, 0xd8);
    __m256i words = _mm256_permutevar8x32_epi32((__m256i)ft_load_ints(set), (__m256i)(code >> 5));
    return (ft_ints)_mm256_sllv_epi32(words, (__m256i)(~code & 31)) >> 31;
}

FT_INLINE ptrdiff_t ft_store_selected(int32_t *to, ft_ints a, ft_ints mask) {
    ft_put(to, (__m256i)a, ft_order32[ft_lane_bits(mask) ^ 0xff]);
    return __builtin_popcount(ft_lane_bits(mask));
}

/* Eight sides as the bits of a mask. */
FT_INLINE int ft_side_mask(const uint16_t *sides) {
    __m128i high = _mm_slli_epi16(_mm_loadu_si128((const __m128i *)sides), 15);
    return _mm_movemask_epi8(_mm_packs_epi16(high, _mm_setzero_si128()));
}

FT_INLINE void ft_partition(char *items, size_t size, ptrdiff_t n, const uint16_t *sides,
                            char *spare) {
    const int step = 32 / size, all = (1 << step) - 1;
    int32_t(*order)[8] = size == 4 ? ft_order32 : ft_order64;
    ptrdiff_t i = 0, right = 0;
    while (i + 8 <= n)
        for (int masks = ft_side_mask(sides + i), k = 0; k < 8; k += step, i += step) {
            int mask = masks >> k & all;
            __m256i values = (__m256i)ft_load_ints(items + i * size);
            ft_put(items + (i - right) * size, values, order[mask]);
            ft_put(spare + right * size, values, order[mask ^ all]);
            right += __builtin_popcount(mask);
        }
    ft_finish_partition(items, size, n, sides, spare, i, right);
}

FT_INLINE void ft_partition_renumber(uint32_t *list, ptrdiff_t n, ptrdiff_t n_left,
                                     const ft_renumbering *renumbering, uint32_t *spare) {
    const int32_t *table = renumbering->table;
    ft_ints after = ft_load_ints(list + n);
    for (ptrdiff_t i = 0, right = 0; i < n; i += 8) {
        __m256i entries = (__m256i)ft_load_ints(list + i);
        __m256i found = n <= 16 ? ft_pick(table, n, entries) : FT_GATHER(FT_ALONG);
        int past_the_end = i + 8 > n ? 0xff << (n - i) & 0xff : 0; /* they go right, and last */
        int mask = _mm256_movemask_ps((__m256)found) | past_the_end;
        entries = _mm256_blend_epi16(entries, found, 0x55);
        ft_put(list + i - right, entries, ft_order32[mask]);
        if (n > 8) ft_put(spare + right, entries, ft_order32[mask ^ 0xff]);
        right += __builtin_popcount(mask);
    }
    if (n > 8)
        for (ptrdiff_t i = n_left; i < n; i += 8) {
            ft_store_ints(list + i, ft_load_ints(spare + i - n_left));
            __asm__(""); /* keeps a few vector moves from becoming a call of memcpy */
        }
    ft_store_ints(list + n, after);
}
