/* The kernel on four lanes of AVX2, for the many x86 processors without AVX-512. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <immintrin.h>

#define MODULE _avx2
#define LANES 4
#define TILE 5 /* Five factors and six sums leave just enough of the sixteen registers. */
#include "lanes.h"

#define SIMD static __attribute__((target("avx2,fma")))
#define RUNS_HERE (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define fused _mm256_fmadd_pd
typedef __m256d factor;

#include "floats.h"
#include "module.h"
