// Part of hello.cu through #include, so it is not listed in the build.
#include <cstdio>

__device__ void greet_from_included_file(int value) { printf("hello from an included file: %d\n", value); }
