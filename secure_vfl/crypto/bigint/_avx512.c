/* The kernel on eight lanes of AVX-512, for processors that lack its IFMA. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <immintrin.h>

#define MODULE _avx512
#define LANES 8
#define TILE 10 /* There are 32 registers. */
#include "lanes.h"

#define SIMD static __attribute__((target("avx512f")))
#define RUNS_HERE __builtin_cpu_supports("avx512f")
#define fused _mm512_fmadd_pd
typedef __m512d factor;

#include "floats.h"
#include "module.h"
