#include "infra/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace blockwave {

Buffer::Buffer(int64_t floats) : size_(floats) {
  constexpr size_t kCacheLinePair = 128, kHugePage = size_t{2} << 20;
  const size_t bytes = std::max<size_t>(floats * sizeof(float), 1);
  void* data = nullptr;
  const size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLinePair;
  if (posix_memalign(&data, alignment, bytes) != 0) throw std::bad_alloc();
  data_.reset(static_cast<float*>(data));
#ifdef MADV_HUGEPAGE
  // Strided passes over a large buffer would otherwise miss the TLB at every step.
  if (bytes >= kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
#endif
}

ScratchPool::Lease::Lease(ScratchPool& pool, int64_t floats) : pool_(pool) {
  if (floats == 0) return;
  const std::lock_guard<std::mutex> lock(pool.mutex_);
  std::vector<Buffer>& idle = pool.idle_;
  idle.reserve(idle.size() + pool.leased_ + 1);  // so that giving it back cannot throw
  // The smallest buffer that fits, or else the largest, which is replaced.
  const auto best = std::min_element(idle.begin(), idle.end(), [=](const Buffer& a, const Buffer& b) {
    const bool both_fit = a.size() >= floats && b.size() >= floats;
    return both_fit ? a.size() < b.size() : a.size() > b.size();
  });
  if (best != idle.end()) {
    if (best->size() >= floats) buffer_ = std::move(*best);
    idle.erase(best);
  }
  if (!buffer_.data()) buffer_ = Buffer(floats);
  ++pool.leased_;
}

ScratchPool::Lease::~Lease() {
  if (!buffer_.data()) return;
  const std::lock_guard<std::mutex> lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(buffer_));
  --pool_.leased_;
}

std::shared_ptr<ScratchPool> ScratchPool::shared() {
  static std::mutex mutex;
  static std::weak_ptr<ScratchPool> current;
  const std::lock_guard<std::mutex> lock(mutex);
  std::shared_ptr<ScratchPool> pool = current.lock();
  if (!pool) {
    pool = std::make_shared<ScratchPool>();
    current = pool;
  }
  return pool;
}

}  // namespace blockwave
