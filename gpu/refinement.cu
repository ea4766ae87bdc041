// Replaces each coarse hypothesis (Y, X) by the component's best window among the 4×4 from (2Y − 1, 2X − 1), as
// its fine filter scores them. Of equal ones, the last in column-major order wins.
//
//   fine  as projection.cu leaves it;  bias  (components, 2), as in scoring.cu
//
// A warp takes a hypothesis at a time.
#include "common.cuh"

constexpr int REFINEMENT_WARPS = 4;
constexpr int NEIGHBOURHOOD = 4;

extern "C" __global__ void __launch_bounds__(32 * REFINEMENT_WARPS, 6)
refine(const Key *__restrict__ hypotheses, const int *__restrict__ count, const Level *__restrict__ levels, int octave,
       const Component *__restrict__ components, const Map *__restrict__ maps, const int4 *__restrict__ fine,
       const Filter *__restrict__ filters, const int4 *__restrict__ weights, const int *__restrict__ bias,
       Key *__restrict__ refined) {
    for (int index = blockIdx.x * REFINEMENT_WARPS + threadIdx.x / 32; index < *count;
         index += gridDim.x * REFINEMENT_WARPS) {
        const Window coarse = window_of(hypotheses[index]);
        const Windows windows(components[coarse.component], levels[coarse.level - octave]);
        const Map map = maps[coarse.level];
        const Filter filter = filters[coarse.component];
        Window winner = coarse;
        int best = -MAX_RESPONSE;
        for (int i = 0; i < NEIGHBOURHOOD * NEIGHBOURHOOD; i++) {
            const int y = 2 * coarse.y - 1 + i % NEIGHBOURHOOD, x = 2 * coarse.x - 1 + i / NEIGHBOURHOOD;
            if (!windows.hold(y, x)) continue;
            if (int score = response_at(fine, map, y, x, filter, weights); score >= best)
                best = score, winner.y = y, winner.x = x;
        }
        if (threadIdx.x % 32 == 0)
            refined[index] = winner.key(best + bias[2 * coarse.component + (coarse.level >= 2 * octave)]);
    }
}
