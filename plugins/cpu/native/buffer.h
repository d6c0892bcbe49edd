// Aligned memory, and a pool that lends it from run to run.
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

// Fresh pages cost more than the transforms that fill them, so scratch memory is kept. The pool
// never holds more buffers than were once on loan at the same time.
class ScratchPool {
 public:
  class Loan {
   public:
    Loan(ScratchPool& pool, int64_t floats);
    ~Loan();
    Loan(const Loan&) = delete;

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
  size_t lent_ = 0;
};

}  // namespace blockwave
