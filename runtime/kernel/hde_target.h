/* Chooses the tuned path for this processor, and says how hard the compiler should work on it. */
#ifndef HDE_TARGET_H
#define HDE_TARGET_H

#include "hde.h"

#if defined(__GNUC__) && !defined(HDE_PLAIN_C) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#if defined(HDE_DETECT_VECTORS) && defined(__x86_64__)
#define HDE_AVX2_PATH
#endif
#if defined(__ARM_NEON) || \
    (defined(HDE_DETECT_VECTORS) && defined(__ARM_PCS_VFP) && defined(__linux__) && __GNUC__ >= 8)
#define HDE_NEON_PATH
#endif
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && defined(__ARM_FEATURE_DSP) && \
    defined(__ARM_FEATURE_UNALIGNED)
#define HDE_DSP_PATH
#endif
#if defined(__ARM_ARCH_6M__) || defined(__ARM_ARCH_8M_BASE__)
#define HDE_THUMB1_PATH
#endif
#if defined(__AVR_HAVE_MUL__) && defined(__AVR_HAVE_JMP_CALL__) && !defined(__clang__) && defined(__OPTIMIZE__)
#define HDE_AVR_PATH
#endif
#if defined(HDE_THUMB1_PATH) || (defined(__riscv) && !defined(__riscv_flen))
#define HDE_SOFT_FLOAT_PATH
#endif
#if defined(HDE_SOFT_FLOAT_PATH) || defined(__AVR__) || defined(__SOFTFP__)
#define HDE_NO_FPU
#endif
#if defined(HDE_KNOWN_CHANNELS) && defined(__OPTIMIZE__)
#define HDE_UNROLLS /* the loops over features and actions */
#endif
#endif

#if defined(HDE_AVX2_PATH) || defined(HDE_NEON_PATH)
#define HDE_VECTOR_PATH
#elif defined(HDE_KNOWN_BASE) && (defined(HDE_DSP_PATH) || defined(HDE_SOFT_FLOAT_PATH))
#define HDE_IS_SPECIALISED
#endif

/* The rows that one call of hde_multiply takes: as many sums as stay in registers, or on AVR spare the stack. */
#if defined(HDE_THUMB1_PATH) || defined(HDE_IS_SPECIALISED)
#define HDE_GROUP 6
#elif defined(HDE_DSP_PATH) || defined(__AVR__)
#define HDE_GROUP 4
#else
#define HDE_GROUP 8
#endif

#if defined(__GNUC__) && (__GNUC__ >= 8 || __clang_major__ >= 13)
#define HDE_PRAGMA(text) _Pragma(#text)
#define HDE_UNROLL(times) HDE_PRAGMA(GCC unroll times)
#else
#define HDE_UNROLL(times)
#endif

/* The fixed count lets the compiler give each row's sum a register. */
#define HDE_EACH_ROW(row, rows) HDE_UNROLL(8) for (row = 0; row < HDE_GROUP; row++) if (row < (rows))

#define HDE_UNNAMED __attribute__((unused))
#define HDE_ALWAYS_INLINE static inline __attribute__((always_inline))

#ifdef HDE_IS_SPECIALISED
#define HDE_SPECIALISES 1
#define HDE_SMALL HDE_ALWAYS_INLINE
#define HDE_HOT HDE_ALWAYS_INLINE
#define HDE_UNROLL_IF_KNOWN(times) HDE_UNROLL(times)
#else
#define HDE_SPECIALISES 0
#define HDE_SMALL static inline
#define HDE_HOT static inline
#define HDE_UNROLL_IF_KNOWN(times)
#endif

/* For what is shorter than a call, or comes to nothing with constants. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define HDE_TINY HDE_ALWAYS_INLINE
#else
#define HDE_TINY static inline
#endif

/* Once loops are unrolled, each feature and action has its own copy of the first kind. They share the second. */
#ifdef HDE_UNROLLS
#define HDE_COPIED HDE_ALWAYS_INLINE
#define HDE_SHARED static __attribute__((noinline, unused))
#else
#define HDE_COPIED static inline
#define HDE_SHARED static inline
#endif

#ifdef __AVR__
#define HDE_FAVOURS_SPEED 0 /* over size */
#else
#define HDE_FAVOURS_SPEED 1
#endif

#endif
