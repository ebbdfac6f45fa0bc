# Machine instructions that C has no portable name for.

from libc.stdint cimport uint8_t, uint64_t

cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    #ifdef _MSC_VER
    #include <intrin.h>
    static inline int dm_ctz(uint64_t x) { unsigned long at; _BitScanForward64(&at, x); return (int)at; }
    static inline int dm_clz(uint64_t x) { unsigned long at; _BitScanReverse64(&at, x); return 63 - (int)at; }
    #define dm_mulhi __umulh
    #define dm_prefetch(at) ((void)(at))
    #define dm_touch(at) _InterlockedOr8((char *)(at), 0)
    #else
    #define dm_ctz __builtin_ctzll
    #define dm_clz __builtin_clzll
    #define dm_prefetch __builtin_prefetch
    #define dm_touch(at) __atomic_fetch_or((volatile uint8_t *)(at), 0, __ATOMIC_RELAXED)
    #define dm_mulhi(a, b) ((uint64_t)(((unsigned __int128)(a) * (b)) >> 64))
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    #error "detmap reads eight bytes at a time and needs a little-endian machine"
    #endif
    #endif
    static inline uint64_t dm_load(const void *at) { uint64_t word; memcpy(&word, at, 8); return word; }
    """
    int trailing_zeros "dm_ctz"(uint64_t word) noexcept nogil
    int leading_zeros "dm_clz"(uint64_t word) noexcept nogil
    uint64_t high_product "dm_mulhi"(uint64_t a, uint64_t b) noexcept nogil
    uint64_t load_word "dm_load"(const void* at) noexcept nogil
    void prefetch "dm_prefetch"(const void* at) noexcept nogil  # only a hint, so any address is safe
    void touch "dm_touch"(uint8_t* at) noexcept nogil  # a write that changes nothing, even beside other threads' writes

cdef extern from *:
    """
    #if defined(__x86_64__) || defined(_M_X64)
    #include <emmintrin.h>
    #define dm_load16(at) _mm_loadu_si128((const __m128i *)(at))
    static inline uint64_t dm_equal(const void *at, uint8_t byte) {
        return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(dm_load16(at), _mm_set1_epi8(byte)));
    }
    static inline uint64_t dm_between(const void *at, uint8_t low, uint8_t high) {
        __m128i moved = _mm_add_epi8(dm_load16(at), _mm_set1_epi8(127 - high));  /* SSE2 compares signed bytes */
        return (unsigned)_mm_movemask_epi8(_mm_cmpgt_epi8(moved, _mm_set1_epi8(126 - (high - low))));
    }
    static inline void dm_digits(uint64_t head, uint64_t tail, double *out) {
        __m128i pairs = _mm_srli_epi16(_mm_mullo_epi16(_mm_set_epi64x(tail, head), _mm_set1_epi16(10 << 8 | 1)), 8);
        __m128i fours = _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
        __m128i eights = _mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10000));
        _mm_storeu_pd(out, _mm_cvtepi32_pd(eights));
    }
    #elif defined(__aarch64__) || defined(_M_ARM64)
    #include <arm_neon.h>
    static inline uint64_t dm_between(const void *at, uint8_t low, uint8_t high) {
        uint8x16_t inside = vcleq_u8(vsubq_u8(vld1q_u8(at), vdupq_n_u8(low)), vdupq_n_u8(high - low));
        uint8x16_t bits = vandq_u8(inside, vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
        return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
    }
    static inline void dm_digits(uint64_t head, uint64_t tail, double *out) {
        uint16x8_t pairs = vshrq_n_u16(vmulq_n_u16(vcombine_u16(vcreate_u16(head), vcreate_u16(tail)), 10 << 8 | 1), 8);
        uint32x4_t fours = vshrq_n_u32(vmulq_n_u32(vreinterpretq_u32_u16(pairs), 100 << 16 | 1), 16);
        uint64x2_t eights = vpaddlq_u32(vmulq_u32(fours, vreinterpretq_u32_u64(vdupq_n_u64(1ULL << 32 | 10000))));
        vst1q_f64(out, vcvtq_f64_u64(eights));
    }
    #define dm_equal(at, byte) dm_between(at, byte, byte)
    #else
    static inline uint64_t dm_between(const void *at, uint8_t low, uint8_t high) {
        uint64_t bits = 0;
        for (int i = 0; i < 16; i++) bits |= (uint64_t)((uint8_t)(((const uint8_t *)at)[i] - low) <= high - low) << i;
        return bits;
    }
    static inline void dm_digits(uint64_t head, uint64_t tail, double *out) {
        out[0] = out[1] = 0;
        for (int i = 0; i < 16; i++) out[i / 8] = out[i / 8] * 10 + ((i < 8 ? head : tail) >> i % 8 * 8 & 255);
    }
    #define dm_equal(at, byte) dm_between(at, byte, byte)
    #endif
    """
    # Each looks at 16 bytes, and sets bit i if byte i passes.
    uint64_t equal_bytes "dm_equal"(const void* at, uint8_t byte) noexcept nogil
    uint64_t bytes_between "dm_between"(const void* at, uint8_t low, uint8_t high) noexcept nogil
    # Each byte of the two words holds a digit, the lowest byte first. Writes the number that each word spells.
    void join_digits "dm_digits"(uint64_t head, uint64_t tail, double* out) noexcept nogil

# The same two tests, on 64 bytes.
cdef inline uint64_t equal_bytes_64(const uint8_t* at, uint8_t byte) noexcept nogil:
    cdef uint64_t first = equal_bytes(at, byte) | equal_bytes(at + 16, byte) << 16
    return first | equal_bytes(at + 32, byte) << 32 | equal_bytes(at + 48, byte) << 48

cdef inline uint64_t bytes_between_64(const uint8_t* at, uint8_t low, uint8_t high) noexcept nogil:
    cdef uint64_t first = bytes_between(at, low, high) | bytes_between(at + 16, low, high) << 16
    return first | bytes_between(at + 32, low, high) << 32 | bytes_between(at + 48, low, high) << 48
