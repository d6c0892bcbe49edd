// Aligned memory, and a pool that reuses it between runs.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <vector>

namespace blockwave {

class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t floats);

  float* data() const { return data_.get(); }
  int64_t size() const { return size_; }

 private:
  struct Free {
    void operator()(float* data) const { std::free(data); }
  };
  std::unique_ptr<float, Free> data_;
  int64_t size_ = 0;
};

// Keeps scratch memory between runs, because page faults on new memory cost more than the transforms
// that fill it. It never holds more buffers than were once in use at the same time.
class ScratchPool {
 public:
  // A buffer of at least `floats`, which returns to the pool when this is destroyed.
  class Lease {
   public:
    Lease(ScratchPool& pool, int64_t floats);
    ~Lease();
    Lease(const Lease&) = delete;

    float* data() const { return buffer_.data(); }

   private:
    ScratchPool& pool_;
    Buffer buffer_;
  };

  // The pool that all nodes share. It is freed with the last of them.
  static std::shared_ptr<ScratchPool> shared();

 private:
  std::mutex mutex_;
  std::vector<Buffer> idle_;
  size_t leased_ = 0;
};

}  // namespace blockwave
