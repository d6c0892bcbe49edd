#include "conv/simd/mixing.h"
#include "conv/simd/patches.h"

namespace blockwave::BLOCKWAVE_ISA {

extern const FftKernels kFftKernels;
extern const ConvKernels kConvKernels = {kFftKernels, filter_bins, mix_bins, correlate_patch};

}  // namespace blockwave::BLOCKWAVE_ISA
