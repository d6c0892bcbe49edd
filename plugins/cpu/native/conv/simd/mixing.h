// Work across the planes of a stack, a bin at a time: the third axis and the sum over channels.
#pragma once

#include "conv/kernels.h"

namespace blockwave::BLOCKWAVE_ISA {

void filter_bins(const PlaneStack& stack, const Transform& depth, int inputs, int outputs, Range bins, float* spectra,
                 Worker& worker);

void mix_bins(const ChannelMix& mix, Range bins, Worker& worker);

}  // namespace blockwave::BLOCKWAVE_ISA
