/* Vector primitives for the loops in this folder. No tree logic lives here.
 *
 * This file has what the compiler's vector types can say for any width. One header for each
 * instruction set has the rest, and defines:
 *
 *   ft_select(mask, a, b), ft_max(a, b), ft_min(a, b), ft_sqrt(a), ft_largest_lane(a)
 *   ft_lane_bits(mask)               a bit for each lane
 *   ft_are_coded(codes, set)         which of a vector of bin codes, 8 bytes apart, are in a set
 *   ft_store_selected(p, a, mask)    stores those lanes first, and counts them
 *   ft_running_sums(a)               each lane's sum with the lanes before it
 *   ft_max_ints(a, b), ft_min_ints(a, b), ft_largest_int(a)
 *   ft_plus_if_less(total, a, b, value)
 *   ft_swap_lanes(a, bits)           lane i gets lane i ^ bits
 *   ft_pick_lanes(bit, a, b)         a in the lanes whose number has the bit, and b in the others
 *   ft_add4(p, a, b, c, d)           adds to four neighbouring doubles
 *   ft_transpose(lists, first, out)  sets lane i of out[j] to lists[i][first + j], for a block
 *   ft_lookup(table, n, lists, n_lists, first, entries, out)
 *       looks up the rows of a block of entries, which are given both ways. The table has n rows,
 *       but must be readable at every row that an entry names, and for two vectors.
 *   ft_partition(items, size, n, sides, spare)
 *       a stable partition of n items of 4 or 8 bytes by sides of 0 or 1. `spare` holds the items
 *       and a vector more.
 *   ft_start_renumbering(&renumbering, table, n)
 *   ft_partition_renumber(list, n, n_left, &renumbering, spare)
 *       a stable partition of n entries by the sign of table[row], whose own low bits become the
 *       row. A vector of entries after the list is read and put back.
 *   ft_prepare()                     fills any tables that those need
 */
#ifndef FASTTREE_VECTORS_H
#define FASTTREE_VECTORS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#if FT_SET_LANES > 4
#include <immintrin.h>
#endif

/* FT_SET_LANES and FT_SET_HEADER come from the list of instruction sets. */
#if defined(__GNUC__) && !(defined(FASTTREE_ONE_LANE) && FT_SET_LANES == 4)
#define FT_INLINE static inline __attribute__((always_inline))
#define FT_LANES FT_SET_LANES
typedef float ft_floats __attribute__((vector_size(4 * FT_LANES)));
typedef double ft_doubles __attribute__((vector_size(8 * FT_LANES)));
typedef int32_t ft_ints __attribute__((vector_size(4 * FT_LANES)));
typedef uint32_t ft_unsigned __attribute__((vector_size(4 * FT_LANES)));
#define FT_DOUBLE_LANES (FT_LANES / 2)
typedef double ft_halves __attribute__((vector_size(4 * FT_LANES))); /* half as many lanes */
typedef int64_t ft_half_bits __attribute__((vector_size(4 * FT_LANES)));
#define FT_UNROLLED _Pragma("GCC unroll 16")
#define FT_MASK(condition) (condition)
#define FT_LANE(vector, lane) (vector)[lane]
#define ft_to_floats(a) __builtin_convertvector(a, ft_floats)
#else /* a compiler without vector types gets one lane */
#define FT_INLINE static inline
#define FT_LANES 1
typedef float ft_floats;
typedef double ft_doubles;
typedef int32_t ft_ints;
typedef uint32_t ft_unsigned;
#define FT_DOUBLE_LANES 1
typedef double ft_halves;
#define FT_UNROLLED
#define FT_MASK(condition) (-(int32_t)(condition))
#define FT_LANE(vector, lane) (vector)
#define ft_to_floats(a) ((float)(a))
#endif

#define FT_BLOCK 4 /* entries taken from each list at a time */
#define FT_EACH_LANE for (int lane = 0; lane < FT_LANES; lane++)
#define FT_ROW(entry) ((uint16_t)(entry))
#define FT_RANK_MASK 0xffff0000u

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

/* log((b + x) / b) for x > -b, with a relative error under 2e-6 even where x is tiny. */
FT_INLINE ft_floats ft_log_growth(ft_floats b, ft_floats x) {
    const int32_t octave = 1 << 23; /* what doubling adds to a float's bits */
    ft_floats a = b + x;
    ft_ints octaves = (ft_bits(a) - ft_bits(b) + octave / 2) & -octave;
    ft_floats near = ft_from_bits(ft_bits(b) + octaves); /* b times a power of two, close to a */
    ft_floats z = (x + (b - near)) / (a + near), zz = z * z; /* log(a / near) = 2 atanh(z) */
    ft_floats series = 2.0f + zz * (2.0f / 3 + zz * (2.0f / 5 + zz * (2.0f / 7)));
    return ft_to_floats(octaves) * (0.69314718f / octave) + z * series;
}

/* Ends an ft_partition one item at a time: `right` of the first i have gone to `spare`. */
FT_INLINE void ft_finish_partition(char *items, size_t size, ptrdiff_t n, const uint16_t *sides,
                                   char *spare, ptrdiff_t i, ptrdiff_t right) {
    for (; i < n; i++) {
        uint64_t item;
        memcpy(&item, items + i * size, size);
        memcpy(items + (i - right) * size, &item, size);
        memcpy(spare + right * size, &item, size);
        right += sides[i];
    }
    memcpy(items + (n - right) * size, spare, right * size);
}

FT_INLINE ft_halves ft_splat_double(double a) { ft_halves zero = {0}; return a - zero; }
FT_INLINE ft_halves ft_load_doubles(const double *p) {
    ft_halves a;
    memcpy(&a, p, sizeof a);
    return a;
}
FT_INLINE void ft_store_doubles(double *p, ft_halves a) { memcpy(p, &a, sizeof a); }

FT_INLINE ft_halves ft_load_widened(const float *p) {
#if FT_LANES == 16
    return _mm512_cvtps_pd(_mm256_loadu_ps(p));
#elif FT_LANES == 8
    return _mm256_cvtps_pd(_mm_loadu_ps(p));
#elif FT_LANES == 4
    return (ft_halves){p[0], p[1]};
#else
    return *p;
#endif
}

/* Lane i gets table[places[i]]. Plain loads beat the gather instructions of most processors. */
FT_INLINE ft_halves ft_look_up(const double *table, const int32_t *places) {
    ft_halves found = {0};
    FT_UNROLLED for (int lane = 0; lane < FT_DOUBLE_LANES; lane++)
        FT_LANE(found, lane) = table[places[lane]];
    return found;
}

FT_INLINE ft_halves ft_load_whole(const int32_t *p) {
#if FT_LANES == 16
    return _mm512_cvtepi32_pd(_mm256_loadu_si256((const __m256i *)p));
#elif FT_LANES == 8
    return _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)p));
#elif FT_LANES == 4
    return (ft_halves){p[0], p[1]};
#else
    return *p;
#endif
}

/* Stores whole numbers as 32-bit integers. */
FT_INLINE void ft_store_whole(int32_t *p, ft_halves a) {
#if FT_LANES > 1
    typedef int32_t narrow __attribute__((vector_size(2 * FT_LANES)));
    narrow numbers = __builtin_convertvector(a, narrow);
    memcpy(p, &numbers, sizeof numbers);
#else
    *p = (int32_t)a;
#endif
}

FT_INLINE ft_halves ft_double_lane_numbers(void) {
    ft_halves numbers = {0};
    FT_UNROLLED for (int lane = 0; lane < FT_DOUBLE_LANES; lane++) FT_LANE(numbers, lane) = lane;
    return numbers;
}

/* a <= b ? yes : no, so `no` where either is NaN. */
FT_INLINE ft_halves ft_pick_if_at_most(ft_halves a, ft_halves b, ft_halves yes, ft_halves no) {
#if FT_LANES == 16
    return _mm512_mask_mov_pd(no, _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ), yes);
#elif FT_LANES > 1
    ft_half_bits mask = a <= b;
    return (ft_halves)((mask & (ft_half_bits)yes) | (~mask & (ft_half_bits)no));
#else
    return a <= b ? yes : no;
#endif
}

/* Both give b where a is NaN. */
#if FT_LANES == 16
#define ft_least_of _mm512_min_pd
#define ft_greatest_of _mm512_max_pd
#elif FT_LANES == 8
#define ft_least_of _mm256_min_pd
#define ft_greatest_of _mm256_max_pd
#else
FT_INLINE ft_halves ft_least_of(ft_halves a, ft_halves b) { return ft_pick_if_at_most(a, b, a, b); }
FT_INLINE ft_halves ft_greatest_of(ft_halves a, ft_halves b) {
    return ft_pick_if_at_most(b, a, a, b);
}
#endif

FT_INLINE ft_ints ft_lane_numbers(void) {
    ft_ints numbers = {0};
    FT_UNROLLED FT_EACH_LANE FT_LANE(numbers, lane) = lane;
    return numbers;
}

FT_INLINE int32_t ft_last_lane(ft_ints a) { return FT_LANE(a, FT_LANES - 1); }

/* Stores the low half of each lane. */
FT_INLINE void ft_store_narrow(uint16_t *p, ft_ints a) {
#if FT_LANES > 1
    typedef uint16_t narrow __attribute__((vector_size(2 * FT_LANES)));
    narrow halves = __builtin_convertvector(a, narrow);
    memcpy(p, &halves, sizeof halves);
#else
    *p = (uint16_t)a;
#endif
}

/* The word that holds a bin code, and how far up in it the code lies. Words are aligned, and the
 * sets that use these are little-endian. */
#define FT_WORD_OF(codes) ((codes) - (uintptr_t)(codes) % 8)
#define FT_SHIFT_OF(codes) (8 * (int)((uintptr_t)(codes) % 8))

/* Sets without masks or compression share these. */
#if FT_LANES < 16
FT_INLINE ft_ints ft_plus_if_less(ft_ints total, ft_ints a, ft_ints b, int32_t value) {
    return ft_plus(total, ft_less_ints(a, b) & value);
}

FT_INLINE int32_t ft_largest_int(ft_ints a) {
    int32_t largest = INT32_MIN;
    FT_UNROLLED FT_EACH_LANE largest = FT_LANE(a, lane) > largest ? FT_LANE(a, lane) : largest;
    return largest;
}

FT_INLINE float ft_largest_lane(ft_floats a) {
    float largest = 0;
    FT_UNROLLED FT_EACH_LANE largest = FT_LANE(a, lane) > largest ? FT_LANE(a, lane) : largest;
    return largest;
}

typedef struct { const int32_t *table; } ft_renumbering;

FT_INLINE void ft_start_renumbering(ft_renumbering *renumbering, const int32_t *table,
                                    ptrdiff_t n) {
    renumbering->table = table;
}
#endif

#include FT_SET_HEADER

FT_INLINE ft_ints ft_select_ints(ft_ints mask, ft_ints a, ft_ints b) {
    return ft_bits(ft_select(mask, ft_from_bits(a), ft_from_bits(b)));
}

/* Like ft_lookup, in a table of FT_BLOCK values a row: out[k] gets the k-th of each list. */
FT_INLINE void ft_lookup_row(const int32_t *table, const uint32_t *const *lists, ptrdiff_t entry,
                             ft_ints *out) {
    const uint32_t *rows[FT_LANES];
    FT_UNROLLED FT_EACH_LANE
        rows[lane] = (const uint32_t *)table + FT_BLOCK * FT_ROW(lists[lane][entry]);
    ft_transpose(rows, 0, out);
}

#endif
