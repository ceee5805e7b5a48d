// Compiled on its own, so calling it from hello.cu needs relocatable device code.
#include <cstdio>

__device__ void greet_from_separate_file(float value) { printf("hello from a separate file: %.2f\n", value); }
