// The operators of the ai.blockwave domain. To add one, define its factory in a new source in this
// folder, and add its line here. Each is registered for float32 and for float16.
#pragma once

#include <memory>

#include "ort/op_kernel.h"

// OPERATOR(name, factory, first opset, last opset, inputs, outputs)
// clang-format off
#define BLOCKWAVE_OPERATORS(OPERATOR) \
  OPERATOR("FftConv", make_fft_conv, 1, 1, 2, 1)
// clang-format on

namespace blockwave::ort {

#define BLOCKWAVE_DECLARE(name, factory, ...) std::unique_ptr<OpKernel> factory(const NodeInfo& node);
BLOCKWAVE_OPERATORS(BLOCKWAVE_DECLARE)
#undef BLOCKWAVE_DECLARE

}  // namespace blockwave::ort
