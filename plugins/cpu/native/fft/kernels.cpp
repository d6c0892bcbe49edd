#include "fft/kernels.h"

namespace blockwave {

namespace baseline {
extern const FftKernels kFftKernels;
}
namespace avx2 {
extern const FftKernels kFftKernels;
}
namespace avx512 {
extern const FftKernels kFftKernels;
}

const FftKernels& fft_kernels([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::kAvx512) return avx512::kFftKernels;
  if (set == InstructionSet::kAvx2) return avx2::kFftKernels;
#endif
  return baseline::kFftKernels;
}

}  // namespace blockwave
