// ComplexMul, ComplexAbs and Log1p of the ai.blockwave domain.
#include <string>

#include "dft/points.h"
#include "dft/problem.h"
#include "ort/operators.h"
#include "ort/transform_node.h"
#include "pointwise/broadcast.h"
#include "pointwise/kernels.h"

namespace blockwave::ort {
namespace {

using dft::Form;

void require(bool holds, const std::string& rule) {
  if (!holds) throw std::invalid_argument(rule);
}

template <class Choice>
Choice choice(const NodeInfo& node, const char* name, Choice least, Choice most, Choice otherwise) {
  const int64_t value = node.int_attribute(name).value_or(static_cast<int64_t>(otherwise));
  require(static_cast<int64_t>(least) <= value && value <= static_cast<int64_t>(most),
          std::string(name) + " cannot be " + std::to_string(value));
  return static_cast<Choice>(value);
}

struct Input {
  dft::Points points;
  Shape shape;  // with no axis for interleaved parts
};

Input read_input(const RunContext& context, size_t index, Form form) {
  Shape shape = context.input_shape(index);
  require(form != Form::kSplit || shape == context.input_shape(index + 1), "the parts of an operand differ in shape");
  if (form == Form::kInterleaved) {
    require(!shape.empty() && shape.back() == 2, "an interleaved operand needs a last axis of size 2");
    shape.pop_back();
  }
  const Operand operand = input_operand(context, index, form);
  return {{operand.first, operand.second, form}, shape};
}

void require_inputs(const RunContext& context, size_t count) {
  require(context.input_shapes().size() == count, "the number of inputs does not match their forms");
}

dft::Points allocate_points(const RunContext& context, Shape shape, Form form) {
  if (form == Form::kInterleaved) shape.push_back(2);
  const Operand result = allocate_result(context, shape, form);
  return {result.first, result.second, form};
}

// `to` is real if `from` is, and otherwise split.
void copy_points(const pointwise::Factor& from, const dft::Points& to, int64_t count) {
  const bool is_interleaved = from.points.form == Form::kInterleaved;
  const float *real = from.points.first, *imaginary = is_interleaved ? real + 1 : from.points.second;
  const int64_t step = from.repeats ? 0 : is_interleaved ? 2 : 1;
  for (int64_t point = 0; point < count; ++point) {
    to.first[point] = real[point * step];
    if (to.second) to.second[point] = imaginary[point * step];
  }
}

class PointwiseKernel : public OpKernel {
 protected:
  // Calls body(first, last) on parts of the elements of `shape`, on the session's threads.
  template <class Body>
  void in_parts(const RunContext& context, const Shape& shape, const Body& body) const {
    constexpr int64_t kPointsPerUnit = 1024;
    constexpr double kNanosecondsPerPoint = 0.7;
    const int64_t points = dft::element_count(shape);
    if (points == 0) return;
    const auto run = [&](UnitRunner&, int64_t first, int64_t last) {
      body(first * kPointsPerUnit, std::min(last * kPointsPerUnit, points));
    };
    const ParallelFor parallel_for = context.parallel_for();
    const int64_t units = (points + kPointsPerUnit - 1) / kPointsPerUnit;
    Scheduler(parallel_for, *pool_).run({units, kNanosecondsPerPoint * points, 0, 0, run});
  }

  const pointwise::Kernels& kernels_ = pointwise::kernels(select_instruction_set());

 private:
  const std::shared_ptr<ScratchPool> pool_ = ScratchPool::shared();
};

class ComplexMul : public PointwiseKernel {
 public:
  explicit ComplexMul(const NodeInfo& node)
      : a_form_(choice(node, "a_form", Form::kSplit, Form::kInterleaved, Form::kSplit)),
        b_form_(choice(node, "b_form", Form::kReal, Form::kInterleaved, Form::kSplit)),
        output_form_(choice(node, "output_form", Form::kSplit, Form::kInterleaved, Form::kSplit)),
        conjugate_(choice(node, "conjugate", false, true, false)) {}

  void compute(const RunContext& context) override {
    require_inputs(context, dft::tensor_count(a_form_) + dft::tensor_count(b_form_));
    const Input a = read_input(context, 0, a_form_), b = read_input(context, dft::tensor_count(a_form_), b_form_);
    const pointwise::Broadcast pairs(a.shape, b.shape);
    const dft::Points y = allocate_points(context, pairs.shape(), output_form_);
    in_parts(context, pairs.shape(), [&](int64_t first, int64_t last) {
      if (pairs.run_length() < kShortestRun) return multiply_copies(a.points, b.points, pairs, y, first, last);
      pairs.for_each_run(first, last, [&](int64_t in_a, int64_t in_b, int64_t in_y, int64_t count) {
        kernels_.multiply({a.points + in_a, pairs.a_repeats()}, {b.points + in_b, pairs.b_repeats()}, conjugate_,
                          y + in_y, count);
      });
    });
  }

 private:
  static constexpr int64_t kShortestRun = 16, kPointsCopied = 512;

  // Short runs would leave most lanes idle, so the operands are first written out, a point for each of the result's.
  void multiply_copies(const dft::Points& a, const dft::Points& b, const pointwise::Broadcast& pairs,
                       const dft::Points& y, int64_t first, int64_t last) const {
    float buffers[4][kPointsCopied];
    const dft::Points a_copy{buffers[0], buffers[1], Form::kSplit};
    const dft::Points b_copy = b.form == Form::kReal ? dft::Points{buffers[2], nullptr, Form::kReal}
                                                     : dft::Points{buffers[2], buffers[3], Form::kSplit};
    for (; first < last; first += kPointsCopied) {
      const int64_t points = std::min(kPointsCopied, last - first);
      pairs.for_each_run(first, first + points, [&](int64_t in_a, int64_t in_b, int64_t in_y, int64_t count) {
        copy_points({a + in_a, pairs.a_repeats()}, a_copy + (in_y - first), count);
        copy_points({b + in_b, pairs.b_repeats()}, b_copy + (in_y - first), count);
      });
      kernels_.multiply({a_copy, false}, {b_copy, false}, conjugate_, y + first, points);
    }
  }

  const Form a_form_, b_form_, output_form_;
  const bool conjugate_;
};

class ComplexAbs : public PointwiseKernel {
 public:
  explicit ComplexAbs(const NodeInfo& node)
      : input_form_(choice(node, "input_form", Form::kSplit, Form::kInterleaved, Form::kSplit)),
        output_form_(choice(node, "output_form", Form::kMagnitude, Form::kPower, Form::kMagnitude)) {}

  void compute(const RunContext& context) override {
    require_inputs(context, dft::tensor_count(input_form_));
    const Input x = read_input(context, 0, input_form_);
    const dft::Points y = allocate_points(context, x.shape, output_form_);
    in_parts(context, x.shape,
             [&](int64_t first, int64_t last) { kernels_.absolute(x.points + first, y + first, last - first); });
  }

 private:
  const Form input_form_, output_form_;
};

class Log1p : public PointwiseKernel {
 public:
  void compute(const RunContext& context) override {
    const Input x = read_input(context, 0, Form::kReal);
    float* y = allocate_points(context, x.shape, Form::kReal).first;
    in_parts(context, x.shape,
             [&](int64_t first, int64_t last) { kernels_.log1p(x.points.first + first, y + first, last - first); });
  }
};

}  // namespace

std::unique_ptr<OpKernel> make_complex_mul(const NodeInfo& node) { return std::make_unique<ComplexMul>(node); }
std::unique_ptr<OpKernel> make_complex_abs(const NodeInfo& node) { return std::make_unique<ComplexAbs>(node); }
std::unique_ptr<OpKernel> make_log1p(const NodeInfo&) { return std::make_unique<Log1p>(); }

}  // namespace blockwave::ort
