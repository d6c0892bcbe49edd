// Chooses among the builds of the SIMD code.
//
// Each source in a simd/ folder is compiled once for each instruction set, into a namespace of that
// name. It must call no inline function from outside that namespace, the standard library's included:
// the linker keeps one copy of such a function, and might keep the AVX-512 one for every CPU.
#pragma once

#include <string>

namespace blockwave {

enum class InstructionSet { kBaseline, kAvx2, kAvx512 };

// The widest that this CPU runs, or the one that BLOCKWAVE_CPU_ISA names.
// Throws std::invalid_argument if that name is unknown, or the CPU cannot run it.
InstructionSet select_instruction_set();

// The names of those that this CPU runs, widest first, separated by spaces.
std::string supported_instruction_sets();

}  // namespace blockwave
