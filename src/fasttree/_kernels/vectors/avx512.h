/* The primitives of vectors.h for x86-64 with AVX-512: sixteen lanes, masks and compression. */

#define ft_max _mm512_max_ps
#define ft_min _mm512_min_ps
#define ft_sqrt _mm512_sqrt_ps
#define ft_largest_lane _mm512_reduce_max_ps
#define ft_max_ints(a, b) ((ft_ints)_mm512_max_epi32((__m512i)(a), (__m512i)(b)))
#define ft_min_ints(a, b) ((ft_ints)_mm512_min_epi32((__m512i)(a), (__m512i)(b)))
#define ft_largest_int(a) _mm512_reduce_max_epi32((__m512i)(a))
#define ft_lane_bits(mask) ((uint32_t)_mm512_movepi32_mask((__m512i)(mask)))

static void ft_prepare(void) {}

FT_INLINE __m512i ft_load512(const void *p) { return _mm512_loadu_si512(p); }

FT_INLINE ft_floats ft_select(ft_ints mask, ft_floats a, ft_floats b) {
    return ft_from_bits((mask & ft_bits(a)) | (~mask & ft_bits(b)));
}

FT_INLINE ft_ints ft_plus_if_less(ft_ints total, ft_ints a, ft_ints b, int32_t value) {
    __mmask16 is_less = _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b);
    return (ft_ints)_mm512_mask_add_epi32((__m512i)total, is_less, (__m512i)total,
                                          _mm512_set1_epi32(value));
}

FT_INLINE ft_ints ft_swap_lanes(ft_ints a, int bits) {
    if (bits == 1) return (ft_ints)_mm512_shuffle_epi32((__m512i)a, 0xb1);
    if (bits == 2) return (ft_ints)_mm512_shuffle_epi32((__m512i)a, 0x4e);
    if (bits == 3) return (ft_ints)_mm512_shuffle_epi32((__m512i)a, 0x1b);
    return (ft_ints)_mm512_permutexvar_epi32((__m512i)(ft_lane_numbers() ^ bits), (__m512i)a);
}

FT_INLINE ft_ints ft_pick_lanes(int bit, ft_ints a, ft_ints b) {
    __mmask16 mask = bit == 1 ? 0xaaaa : bit == 2 ? 0xcccc : bit == 4 ? 0xf0f0 : 0xff00;
    return (ft_ints)_mm512_mask_mov_epi32((__m512i)b, mask, (__m512i)a);
}

FT_INLINE ft_ints ft_running_sums(ft_ints a) {
#define FT_MOVED_UP(lanes) (ft_ints)_mm512_alignr_epi32((__m512i)a, (__m512i){0}, 16 - lanes)
    a = ft_plus(a, FT_MOVED_UP(1));
    a = ft_plus(a, FT_MOVED_UP(2));
    a = ft_plus(a, FT_MOVED_UP(4));
    return ft_plus(a, FT_MOVED_UP(8));
}

FT_INLINE void ft_add4(double *p, double a, double b, double c, double d) {
    _mm256_storeu_pd(p, _mm256_add_pd(_mm256_loadu_pd(p), _mm256_setr_pd(a, b, c, d)));
}

FT_INLINE void ft_transpose(const uint32_t *const *lists, ptrdiff_t first, ft_ints *out) {
    __m512 r[4];
#define FT_QUARTER(lane) _mm_loadu_ps((const float *)lists[lane] + first)
    FT_UNROLLED for (int i = 0; i < 4; i++) {
        r[i] = _mm512_broadcast_f32x4(FT_QUARTER(i));
        r[i] = _mm512_mask_broadcast_f32x4(r[i], 0x00f0, FT_QUARTER(i + 4));
        r[i] = _mm512_mask_broadcast_f32x4(r[i], 0x0f00, FT_QUARTER(i + 8));
        r[i] = _mm512_mask_broadcast_f32x4(r[i], 0xf000, FT_QUARTER(i + 12));
    }
    __m512 a = _mm512_unpacklo_ps(r[0], r[1]), b = _mm512_unpackhi_ps(r[0], r[1]);
    __m512 c = _mm512_unpacklo_ps(r[2], r[3]), d = _mm512_unpackhi_ps(r[2], r[3]);
    out[0] = (ft_ints)_mm512_shuffle_ps(a, c, 0x44);
    out[1] = (ft_ints)_mm512_shuffle_ps(a, c, 0xee);
    out[2] = (ft_ints)_mm512_shuffle_ps(b, d, 0x44);
    out[3] = (ft_ints)_mm512_shuffle_ps(b, d, 0xee);
}

/* A permute looks up 32 values at once, so a table of up to this many is quicker to go through
 * page by page than to gather from. */
#define FT_PAGED_UP_TO 256

FT_INLINE void ft_lookup(const int32_t *table, ptrdiff_t n, const uint32_t *const *lists,
                         ptrdiff_t n_lists, ptrdiff_t first, const ft_ints *entries, ft_ints *out) {
    __m512i rows[FT_BLOCK], found[FT_BLOCK];
    FT_UNROLLED for (int j = 0; j < FT_BLOCK; j++)
        found[j] = rows[j] = (__m512i)(entries[j] & (int32_t)~FT_RANK_MASK);
    if (n > FT_PAGED_UP_TO) {
        /* Single loads are quicker than the gather instruction, and can skip the idle lanes. */
        __mmask16 only = 1;
        for (ptrdiff_t lane = 0; lane < n_lists && lane < FT_LANES; lane++, only <<= 1)
            FT_UNROLLED for (int j = 0; j < FT_BLOCK; j++)
                found[j] = (__m512i)_mm512_mask_broadcastss_ps(
                    (__m512)found[j], only,
                    _mm_load_ss((const float *)table + FT_ROW(lists[lane][first + j])));
        FT_UNROLLED for (int j = 0; j < FT_BLOCK; j++) out[j] = (ft_ints)found[j];
        return;
    }
    /* A lane keeps its row until that row's page comes, and then becomes the value. */
    for (int32_t page = 0; page < n; page += 32) {
        __m512i low = ft_load512(table + page), high = ft_load512(table + page + 16);
        FT_UNROLLED for (int j = 0; j < FT_BLOCK; j++) {
            __mmask16 is_here = _mm512_cmpeq_epi32_mask((__m512i)((ft_ints)rows[j] & -32),
                                                        _mm512_set1_epi32(page));
            found[j] = _mm512_mask2_permutex2var_epi32(low, found[j], is_here, high);
        }
    }
    FT_UNROLLED for (int j = 0; j < FT_BLOCK; j++) out[j] = (ft_ints)found[j];
}

FT_INLINE ft_ints ft_are_coded(const uint8_t *codes, const uint32_t *set) {
    ft_ints halves = 2 * ft_lane_numbers() + FT_SHIFT_OF(codes) / 32;
    ft_ints code = (ft_ints)_mm512_permutex2var_epi32(
        ft_load512(FT_WORD_OF(codes)), (__m512i)halves, ft_load512(FT_WORD_OF(codes) + 64));
    code = code >> FT_SHIFT_OF(codes) % 32 & 0xff;
    __m512i words = _mm512_permutexvar_epi32((__m512i)(code >> 5), ft_load512(set));
    return (ft_ints)_mm512_sllv_epi32(words, (__m512i)(~code & 31)) >> 31;
}

FT_INLINE ptrdiff_t ft_store_selected(int32_t *to, ft_ints a, ft_ints mask) {
    _mm512_storeu_si512(to, _mm512_mask_compress_epi32((__m512i)a, ft_lane_bits(mask), (__m512i)a));
    return __builtin_popcount(ft_lane_bits(mask));
}

FT_INLINE void ft_partition(char *items, size_t size, ptrdiff_t n, const uint16_t *sides,
                            char *spare) {
    ptrdiff_t i = 0, right = 0;
    for (; size == 4 && i + 16 <= n; i += 16) {
        __m256i marks = _mm256_loadu_si256((const __m256i *)(sides + i));
        __mmask16 mask = _mm256_test_epi16_mask(marks, marks);
        __m512i values = ft_load512(items + i * 4);
        __m512i lefts = _mm512_mask_compress_epi32(values, ~mask, values);
        _mm512_storeu_si512(items + (i - right) * 4, lefts);
        _mm512_storeu_si512(spare + right * 4, _mm512_mask_compress_epi32(values, mask, values));
        right += __builtin_popcount(mask);
    }
    for (; size == 8 && i + 8 <= n; i += 8) {
        __m128i marks = _mm_loadu_si128((const __m128i *)(sides + i));
        __mmask8 mask = _mm_test_epi16_mask(marks, marks);
        __m512i values = ft_load512(items + i * 8);
        __m512i lefts = _mm512_mask_compress_epi64(values, ~mask, values);
        _mm512_storeu_si512(items + (i - right) * 8, lefts);
        _mm512_storeu_si512(spare + right * 8, _mm512_mask_compress_epi64(values, mask, values));
        right += __builtin_popcount(mask);
    }
    ft_finish_partition(items, size, n, sides, spare, i, right);
}

/* A row's number in its child is how many earlier rows went the same way. So a bit for each row,
 * and a running count for each word of bits, stand for the table, and they fit in registers. */
#define FT_BITS_UP_TO 2048

typedef struct {
    const int32_t *table;
    uint32_t goes_right[FT_BITS_UP_TO / 32], right_before[FT_BITS_UP_TO / 32];
} ft_renumbering;

FT_INLINE void ft_start_renumbering(ft_renumbering *renumbering, const int32_t *table,
                                    ptrdiff_t n) {
    renumbering->table = table;
    for (uint32_t word = 0, right = 0; n <= FT_BITS_UP_TO && 32 * word < n; word++) {
        uint32_t bits = _mm512_movepi32_mask(ft_load512(table + 32 * word)) |
                        (uint32_t)_mm512_movepi32_mask(ft_load512(table + 32 * word + 16)) << 16;
        renumbering->goes_right[word] = bits;
        renumbering->right_before[word] = right;
        right += __builtin_popcount(bits);
    }
}

FT_INLINE __m512i ft_pick_word(const uint32_t *words, ptrdiff_t n, __m512i place) {
    __m512i low = _mm512_permutex2var_epi32(ft_load512(words), place, ft_load512(words + 16));
    if (n <= 1024) return low;
    __m512i high = _mm512_permutex2var_epi32(ft_load512(words + 32), place, ft_load512(words + 48));
    return _mm512_mask_mov_epi32(low, _mm512_test_epi32_mask(place, _mm512_set1_epi32(32)), high);
}

FT_INLINE void ft_partition_renumber(uint32_t *list, ptrdiff_t n, ptrdiff_t n_left,
                                     const ft_renumbering *renumbering, uint32_t *spare) {
    __m512i after = ft_load512(list + n);
    for (ptrdiff_t i = 0, right = 0; i < n; i += 16) {
        __m512i entries = ft_load512(list + i), found;
        __m512i rows = (__m512i)((ft_ints)entries & (int32_t)~FT_RANK_MASK);
        __mmask16 mask;
        if (n > FT_BITS_UP_TO) {
            found = _mm512_i32gather_epi32(rows, renumbering->table, 4);
            mask = _mm512_movepi32_mask(found);
        } else {
            __m512i word = _mm512_srli_epi32(rows, 5);
            /* The row's own bit becomes the sign, with only earlier rows' bits below it. */
            __m512i bits = _mm512_sllv_epi32(ft_pick_word(renumbering->goes_right, n, word),
                                             (__m512i)(~(ft_ints)rows & 31));
            __m512i before = _mm512_add_epi32(ft_pick_word(renumbering->right_before, n, word),
                                              _mm512_popcnt_epi32(_mm512_add_epi32(bits, bits)));
            mask = _mm512_movepi32_mask(bits);
            found = _mm512_mask_mov_epi32(_mm512_sub_epi32(rows, before), mask, before);
        }
        entries = _mm512_mask_blend_epi16(0x55555555, entries, found);
        _mm512_storeu_si512(list + i - right, _mm512_mask_compress_epi32(entries, ~mask, entries));
        _mm512_storeu_si512(spare + right, _mm512_mask_compress_epi32(entries, mask, entries));
        right += __builtin_popcount(mask);
    }
    for (ptrdiff_t i = n_left; i < n; i += 16) {
        _mm512_storeu_si512(list + i, ft_load512(spare + i - n_left));
        __asm__(""); /* keeps a few vector moves from becoming a call of memcpy */
    }
    _mm512_storeu_si512(list + n, after);
}
