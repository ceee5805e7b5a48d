cmake_minimum_required(VERSION 3.22)
# No compiler or architecture is named here: cuda-build passes its own choices.
project(hello LANGUAGES CXX CUDA)

# The sources are the printf example's. hello.cu includes included.cu, and calls into separate.cu.
set(sources "${CMAKE_CURRENT_SOURCE_DIR}/../../printf/cuda")
add_library(separate STATIC "${sources}/separate.cu")
add_library(hello STATIC "${sources}/hello.cu")
target_link_libraries(hello PRIVATE separate)
set_target_properties(hello separate PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
