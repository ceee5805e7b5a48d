__global__ void only_there(int* out) { *out = 90; }
