#include "ort/status.h"

#include <cstdio>
#include <memory>
#include <stdexcept>

namespace blockwave::ort {

void check(const Api& api, OrtStatus* status) {
  if (!status) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, api.ReleaseStatus);
  throw std::runtime_error(api.GetErrorMessage(status));
}

OrtStatus* status_of_current_exception(const Api& api, const char* subject) noexcept {
  char message[128];  // on the stack, since memory may have run out
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    return api.CreateStatus(kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    std::snprintf(message, sizeof message, "%s ran out of memory", subject);
  } catch (const std::exception& error) {
    return api.CreateStatus(kFail, error.what());
  } catch (...) {
    std::snprintf(message, sizeof message, "%s failed", subject);
  }
  return api.CreateStatus(kFail, message);
}

}  // namespace blockwave::ort
