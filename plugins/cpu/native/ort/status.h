// Converts between ONNX Runtime's statuses and exceptions.
#pragma once

#include "ort/abi.h"

namespace blockwave::ort {

// Releases the status, and throws std::runtime_error if it is an error.
void check(const Api& api, OrtStatus* status);

// Call this in a catch block. `subject` names what failed, for an exception that has no useful message.
OrtStatus* status_of_current_exception(const Api& api, const char* subject) noexcept;

// Calls `body`, and returns what it throws as a status, because no exception may cross into C.
template <class Body>
OrtStatus* status_of(const Api& api, const char* subject, const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return status_of_current_exception(api, subject);
  }
}

}  // namespace blockwave::ort
