/* Vector primitives for lanes.pxi. Each has an AVX2 form and a portable twin: four lanes of the
 * compiler's own vectors (SSE2, NEON), or one lane where it has none. No tree logic lives here. */
#ifndef FASTTREE_VECTORS_H
#define FASTTREE_VECTORS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__) && !defined(FASTTREE_ONE_LANE)
#define FT_INLINE static inline __attribute__((always_inline))
#if defined(__AVX2__)
#define FT_AVX2 1
#define FT_LANES 8
#define FT_X86(name) _mm256_##name
#include <immintrin.h>
#else
#define FT_LANES 4
#if defined(__SSE2__)
#define FT_X86(name) _mm_##name
#include <emmintrin.h>
#elif defined(__aarch64__)
#define FT_NEON 1
#include <arm_neon.h>
#endif
#endif
typedef float ft_floats __attribute__((vector_size(4 * FT_LANES)));
typedef double ft_doubles __attribute__((vector_size(8 * FT_LANES)));
typedef int32_t ft_ints __attribute__((vector_size(4 * FT_LANES)));
typedef uint32_t ft_unsigned __attribute__((vector_size(4 * FT_LANES)));
#define FT_UNROLLED _Pragma("GCC unroll 8")
#define FT_MASK(condition) (condition)
#define FT_LANE(vector, lane) (vector)[lane]
#define ft_to_floats(a) __builtin_convertvector(a, ft_floats)
#else
#define FT_INLINE static inline
#define FT_LANES 1
typedef float ft_floats;
typedef double ft_doubles;
typedef int32_t ft_ints;
typedef uint32_t ft_unsigned;
#define FT_UNROLLED
#define FT_MASK(condition) (-(int32_t)(condition))
#define FT_LANE(vector, lane) (vector)
#define ft_to_floats(a) ((float)(a))
#endif

#define FT_BLOCK 4 /* entries taken from each list at a time */
#define FT_EACH_LANE for (int lane = 0; lane < FT_LANES; lane++)

FT_INLINE ft_floats ft_splat(float a) { ft_floats zero = {0}; return a - zero; }
FT_INLINE ft_ints ft_splat_int(int32_t a) { ft_ints zero = {0}; return a + zero; }
FT_INLINE ft_floats ft_load(const float *p) { ft_floats a; memcpy(&a, p, sizeof a); return a; }
FT_INLINE ft_ints ft_load_ints(const void *p) { ft_ints a; memcpy(&a, p, sizeof a); return a; }
FT_INLINE void ft_store(float *p, ft_floats a) { memcpy(p, &a, sizeof a); }
FT_INLINE void ft_store_ints(void *p, ft_ints a) { memcpy(p, &a, sizeof a); }
FT_INLINE ft_ints ft_bits(ft_floats a) { ft_ints b; memcpy(&b, &a, sizeof a); return b; }
FT_INLINE ft_floats ft_from_bits(ft_ints a) { ft_floats b; memcpy(&b, &a, sizeof a); return b; }

/* (p[lane] - centre) * scale, narrowed only afterwards. */
FT_INLINE ft_floats ft_load_scaled(const double *p, double centre, double scale) {
    ft_doubles a;
    memcpy(&a, p, sizeof a);
    return ft_to_floats((a - centre) * scale);
}

/* Lanes past the end of a list hold anything, so integer sums wrap. */
FT_INLINE ft_ints ft_plus(ft_ints a, ft_ints b) {
    return (ft_ints)((ft_unsigned)a + (ft_unsigned)b);
}
FT_INLINE ft_ints ft_minus(ft_ints a, ft_ints b) {
    return (ft_ints)((ft_unsigned)a - (ft_unsigned)b);
}

/* A mask has all bits set in the lanes where the comparison holds. */
FT_INLINE ft_ints ft_less(ft_floats a, ft_floats b) { return FT_MASK(a < b); }
FT_INLINE ft_ints ft_less_ints(ft_ints a, ft_ints b) { return FT_MASK(a < b); }
FT_INLINE ft_ints ft_equal(ft_ints a, ft_ints b) { return FT_MASK(a == b); }
FT_INLINE ft_floats ft_keep(ft_ints mask, ft_floats a) { return ft_from_bits(mask & ft_bits(a)); }
FT_INLINE ft_floats ft_abs(ft_floats a) { return ft_keep(ft_splat_int(INT32_MAX), a); }
FT_INLINE ft_floats ft_select(ft_ints mask, ft_floats a, ft_floats b) {
#if defined(FT_AVX2)
    return _mm256_blendv_ps(b, a, ft_from_bits(mask));
#else
    return ft_from_bits((mask & ft_bits(a)) | (~mask & ft_bits(b)));
#endif
}

#if defined(FT_X86)
#define ft_max(a, b) FT_X86(max_ps)(a, b)
#define ft_min(a, b) FT_X86(min_ps)(a, b)
#define ft_sqrt(a) FT_X86(sqrt_ps)(a)
#elif defined(FT_NEON)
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

/* log((b + x) / b) for x > -b, with a relative error under 2e-6 even where x is tiny. */
FT_INLINE ft_floats ft_log_growth(ft_floats b, ft_floats x) {
    ft_floats a = b + x;
    ft_ints octaves = (ft_bits(a) - ft_bits(b) + (1 << 22)) & -(1 << 23);
    ft_floats near = ft_from_bits(ft_bits(b) + octaves); /* b times a power of two, close to a */
    ft_floats z = (x + (b - near)) / (a + near), zz = z * z; /* log(a / near) = 2 atanh(z) */
    ft_floats series = 2.0f + zz * (2.0f / 3 + zz * (2.0f / 5 + zz * (2.0f / 7)));
    return ft_to_floats(octaves) * (0.69314718f / (1 << 23)) + z * series;
}

/* Adds (a, b, c, d) to four neighbouring doubles. */
FT_INLINE void ft_add4(double *p, double a, double b, double c, double d) {
#if defined(FT_AVX2)
    _mm256_storeu_pd(p, _mm256_add_pd(_mm256_loadu_pd(p), _mm256_setr_pd(a, b, c, d)));
#else
    p[0] += a, p[1] += b, p[2] += c, p[3] += d;
#endif
}

/* Sets lane i of out[j] to lists[i][first + j]. */
FT_INLINE void ft_transpose(const uint32_t *const *lists, ptrdiff_t first, ft_ints *out) {
#if defined(FT_AVX2)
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
#else
    for (int j = 0; j < FT_BLOCK; j++)
        FT_EACH_LANE FT_LANE(out[j], lane) = (int32_t)lists[lane][first + j];
#endif
}

#if defined(FT_AVX2)
/* table[id] in a table of up to 16 values, which stays in registers. */
FT_INLINE __m256i ft_pick(const int32_t *table, ptrdiff_t n, __m256i id) {
    __m256 low = _mm256_permutevar8x32_ps(_mm256_loadu_ps((const float *)table), id);
    if (n <= 8) return (__m256i)low;
    __m256 high = _mm256_permutevar8x32_ps(_mm256_loadu_ps((const float *)table + 8), id);
    return (__m256i)_mm256_blendv_ps(low, high, (__m256)_mm256_slli_epi32(id, 28));
}

/* Eight loads, which on many processors are quicker than the gather instruction. */
#define FT_ONE(id) _mm256_castps_si256(_mm256_broadcast_ss((const float *)table + (uint16_t)(id)))
#define FT_PAIR(ID, a, bit) _mm256_blend_epi32(FT_ONE(ID(a)), FT_ONE(ID(a + 1)), bit)
#define FT_GATHER(ID) _mm256_blend_epi32( \
    _mm256_blend_epi32(FT_PAIR(ID, 0, 0x02), FT_PAIR(ID, 2, 0x08), 0x0c), \
    _mm256_blend_epi32(FT_PAIR(ID, 4, 0x20), FT_PAIR(ID, 6, 0x80), 0xc0), 0xf0)
#define FT_ACROSS(lane) lists[lane][first + j]
#define FT_ALONG(k) list[i + k]
#endif

/* Looks up the low 16 bits of a block of entries, given also as lists[lane][first + j].
 * The table must be readable at every such id, and for 16 values. */
FT_INLINE void ft_lookup(const int32_t *table, ptrdiff_t n, const uint32_t *const *lists,
                         ptrdiff_t first, const ft_ints *entries, ft_ints *out) {
    FT_UNROLLED for (int j = 0; j < FT_BLOCK; j++) {
#if defined(FT_AVX2)
        out[j] = (ft_ints)(n <= 16 ? ft_pick(table, n, (__m256i)entries[j]) : FT_GATHER(FT_ACROSS));
#else
        ft_ints found = {0};
        FT_EACH_LANE FT_LANE(found, lane) = table[(uint16_t)lists[lane][first + j]];
        out[j] = found;
#endif
    }
}

/* Like ft_lookup, for one entry a list in a table of FT_BLOCK values a row: out[k] gets the k-th. */
FT_INLINE void ft_lookup_row(const int32_t *table, const uint32_t *const *lists, ptrdiff_t entry,
                             ft_ints *out) {
    const uint32_t *rows[FT_LANES];
    FT_UNROLLED FT_EACH_LANE
        rows[lane] = (const uint32_t *)table + FT_BLOCK * (uint16_t)lists[lane][entry];
    ft_transpose(rows, 0, out);
}

#if defined(FT_AVX2)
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

FT_INLINE int ft_side_mask(const uint16_t *sides) {
    __m128i high = _mm_slli_epi16(_mm_loadu_si128((const __m128i *)sides), 15);
    return _mm_movemask_epi8(_mm_packs_epi16(high, _mm_setzero_si128()));
}
#else
static void ft_prepare(void) {}
#endif

/* Stable partition of n items of 4 or 8 bytes by sides of 0 or 1. `spare` holds n + 8 items. */
FT_INLINE void ft_partition(char *items, size_t size, ptrdiff_t n, const uint16_t *sides,
                            char *spare) {
    ptrdiff_t i = 0, right = 0;
#if defined(FT_AVX2)
    const int step = 32 / size, all = (1 << step) - 1;
    const int32_t(*order)[8] = size == 4 ? ft_order32 : ft_order64;
    while (i + 8 <= n)
        for (int masks = ft_side_mask(sides + i), k = 0; k < 8; k += step, i += step) {
            int mask = masks >> k & all;
            __m256i values = (__m256i)ft_load_ints(items + i * size);
            ft_put(items + (i - right) * size, values, order[mask]);
            ft_put(spare + right * size, values, order[mask ^ all]);
            right += __builtin_popcount(mask);
        }
#endif
    for (; i < n; i++) {
        uint64_t item;
        memcpy(&item, items + i * size, size);
        memcpy(items + (i - right) * size, &item, size);
        memcpy(spare + right * size, &item, size);
        right += sides[i];
    }
    memcpy(items + (n - right) * size, spare, right * size);
}

/* Stable partition of n entries by the sign of table[low 16 bits], whose own low 16 bits replace
 * them. The 8 entries after the list are read and put back; `spare` holds n + 8. */
FT_INLINE void ft_partition_renumber(uint32_t *list, ptrdiff_t n, ptrdiff_t n_left,
                                     const int32_t *table, uint32_t *spare) {
    ptrdiff_t right = 0;
#if defined(FT_AVX2)
    ft_ints after = ft_load_ints(list + n);
    for (ptrdiff_t i = 0; i < n; i += 8) {
        __m256i entries = (__m256i)ft_load_ints(list + i);
        __m256i found = n <= 16 ? ft_pick(table, n, entries) : FT_GATHER(FT_ALONG);
        int mask = _mm256_movemask_ps((__m256)found) | (i + 8 > n ? 0xff << (n - i) & 0xff : 0);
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
#else
    for (ptrdiff_t i = 0; i < n; i++) {
        uint32_t found = (uint32_t)table[(uint16_t)list[i]];
        list[i - right] = spare[right] = (list[i] & 0xffff0000u) | (uint16_t)found;
        right += found >> 31;
    }
    for (ptrdiff_t i = n_left; i < n; i++) list[i] = spare[i - n_left];
#endif
}

#endif
