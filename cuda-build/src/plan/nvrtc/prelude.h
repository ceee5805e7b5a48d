// The part of the C library that device code can use and NVRTC does not declare.
#pragma once

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
// libcu++ declares these too, and so; with nvcc on Linux they are `long`.
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
typedef int64_t intmax_t;
typedef uint64_t uintmax_t;
typedef int64_t ssize_t;
typedef unsigned int uint;
typedef unsigned short ushort;

#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-2147483647 - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX ((int64_t)9223372036854775807LL)
#define UINT64_MAX ((uint64_t)18446744073709551615ULL)
#define SIZE_MAX UINT64_MAX
#define INT64_C(n) n##LL
#define UINT64_C(n) n##ULL

#define CHAR_BIT 8
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-2147483647 - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 9223372036854775807LL
#define ULLONG_MAX 18446744073709551615ULL

#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define FLT_EPSILON 0x1p-23f
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_EPSILON 0x1p-52

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.718281828459045235
#define M_LOG2E 1.442695040888963407
#define M_LOG10E 0.434294481903251828
#define M_LN2 0.693147180559945309
#define M_LN10 2.302585092994045684
#define M_PI 3.141592653589793238
#define M_PI_2 1.570796326794896619
#define M_PI_4 0.785398163397448310
#define M_1_PI 0.318309886183790672
#define M_2_PI 0.636619772367581343
#define M_2_SQRTPI 1.128379167095512574
#define M_SQRT2 1.414213562373095049
#define M_SQRT1_2 0.707106781186547524

#ifndef offsetof
#define offsetof(type, member) ((size_t)&((type*)0)->member)
#endif

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::size_t, ::ptrdiff_t;
using ::printf, ::memcpy, ::memset, ::malloc, ::free;
using ::abs, ::fabs, ::fmin, ::fmax, ::fmod, ::fma, ::copysign, ::floor, ::ceil, ::trunc, ::round, ::rint;
using ::sqrt, ::cbrt, ::hypot, ::pow, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::erf, ::erfc;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh, ::asinh, ::acosh, ::atanh;
using ::lgamma, ::tgamma, ::frexp, ::ldexp, ::isnan, ::isinf, ::isfinite, ::signbit;
}
