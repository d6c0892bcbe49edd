#include "conv/kernels.h"

namespace blockwave {

namespace baseline {
extern const ConvKernels kConvKernels;
}
namespace avx2 {
extern const ConvKernels kConvKernels;
}
namespace avx512 {
extern const ConvKernels kConvKernels;
}

const ConvKernels& conv_kernels([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::kAvx512) return avx512::kConvKernels;
  if (set == InstructionSet::kAvx2) return avx2::kConvKernels;
#endif
  return baseline::kConvKernels;
}

}  // namespace blockwave
