// The kernels that end a ranking of paths that weigh alike.

#include "price/select.cuh"

extern "C" __global__ void __launch_bounds__(1024) select_top(const __grid_constant__ Plan plan) {
    select_slots<false>(plan);
}

extern "C" __global__ void __launch_bounds__(REFUND_THREADS)
    select_top_with_refunds(const __grid_constant__ Plan plan) {
    select_slots<true>(plan);
}
