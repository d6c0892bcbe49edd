#include "isa.h"

#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

namespace blockwave {
namespace {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> widest_first;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f")) widest_first.push_back(&avx512_kernels);
  if (avx2) widest_first.push_back(&avx2_kernels);
#endif
  widest_first.push_back(&baseline_kernels);
  return widest_first;
}

std::string supported_names() {
  std::string names;
  for (const Kernels* kernels : supported_kernels()) {
    names += (names.empty() ? "" : " ") + std::string(kernels->name);
  }
  return names;
}

}  // namespace

const Kernels& select_kernels() {
  const char* variable = std::getenv("BLOCKWAVE_CPU_ISA");
  const std::string forced = variable ? variable : "";
  for (const Kernels* kernels : supported_kernels()) {
    if (forced.empty() || forced == kernels->name) return *kernels;
  }
  throw std::invalid_argument("BLOCKWAVE_CPU_ISA is '" + forced + "', but this CPU runs only: " + supported_names());
}

}  // namespace blockwave

// The instruction sets that this CPU runs, widest first, separated by spaces.
extern "C" __attribute__((visibility("default"))) const char* BlockwaveInstructionSets() noexcept {
  static const std::string names = blockwave::supported_names();
  return names.c_str();
}
