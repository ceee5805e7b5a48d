#pragma once
#include <stdint.h>

enum class Mode : uint8_t { Add = 1, Subtract = 200 };
enum Sign { Negative = -1, Positive = 1 };

struct Point {
    float x, y;
};

struct alignas(32) Shape {
    char tag;
    Point corners[2][2];
    Mode mode;
    alignas(16) double weight;
    const int* extra;
};
