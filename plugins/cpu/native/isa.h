#pragma once

#include "kernels.h"

namespace blockwave {

// The widest kernels that this CPU runs, or those that BLOCKWAVE_CPU_ISA names.
// Throws if the variable names kernels that are unknown or that the CPU cannot run.
const Kernels& select_kernels();

}  // namespace blockwave
