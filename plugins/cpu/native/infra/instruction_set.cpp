#include "infra/instruction_set.h"

#include <cstdlib>
#include <stdexcept>
#include <vector>

namespace blockwave {
namespace {

struct NamedSet {
  InstructionSet set;
  const char* name;
};

std::vector<NamedSet> supported_sets() {
  std::vector<NamedSet> widest_first;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f")) widest_first.push_back({InstructionSet::kAvx512, "avx512"});
  if (avx2) widest_first.push_back({InstructionSet::kAvx2, "avx2"});
#endif
  widest_first.push_back({InstructionSet::kBaseline, "baseline"});
  return widest_first;
}

}  // namespace

std::string supported_instruction_sets() {
  std::string names;
  for (const NamedSet& supported : supported_sets()) {
    if (!names.empty()) names += ' ';
    names += supported.name;
  }
  return names;
}

InstructionSet select_instruction_set() {
  const char* variable = std::getenv("BLOCKWAVE_CPU_ISA");
  const std::string forced = variable ? variable : "";
  for (const NamedSet& supported : supported_sets()) {
    if (forced.empty() || forced == supported.name) return supported.set;
  }
  throw std::invalid_argument("BLOCKWAVE_CPU_ISA is '" + forced +
                              "', but this CPU runs only: " + supported_instruction_sets());
}

}  // namespace blockwave
