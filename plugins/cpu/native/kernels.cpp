// Compiled once for each instruction set, with BLOCKWAVE_ISA and BLOCKWAVE_LANES defined.
#include "mixing.h"
#include "patches.h"

#define QUOTE(isa) #isa
#define NAME_OF(isa) QUOTE(isa)
#define JOIN(isa) isa##_kernels
#define KERNELS_OF(isa) JOIN(isa)

namespace blockwave {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

const Kernels KERNELS_OF(BLOCKWAVE_ISA) = {
    NAME_OF(BLOCKWAVE_ISA), kLanes,          kRegisters,  forward_strips, inverse_strips,  forward_bands,
    inverse_bands,          correlate_bands, filter_bins, mix_bins,       correlate_patch,
};

}  // namespace blockwave
