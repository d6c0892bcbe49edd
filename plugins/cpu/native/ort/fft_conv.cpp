// ai.blockwave::FftConv, which means ONNX's Conv with no stride, dilation or bias.
#include "conv/convolver.h"
#include "ort/operators.h"

namespace blockwave::ort {
namespace {

constexpr size_t kInput = 0, kWeight = 1;

class FftConv : public OpKernel {
 public:
  // The constant_weight attribute is not trusted, because a caller can override an initializer.
  // An attribute that is absent has Conv's default.
  explicit FftConv(const NodeInfo& node)
      : convolver_(conv_kernels(select_instruction_set()), node.is_constant_input(kWeight)),
        groups_(node.int_attribute("group").value_or(1)),
        pads_(node.ints_attribute("pads")) {}

  void compute(const RunContext& context) override {
    const Shape input_shape = context.input_shape(kInput);
    const size_t spatial_axes = input_shape.size() > 2 ? input_shape.size() - 2 : 0;
    const Shape pads = pads_.value_or(Shape(2 * spatial_axes, 0));
    const Problem problem = describe_problem(input_shape, context.input_shape(kWeight), pads, groups_);
    if (problem.batch == 0) {
      context.allocate_output(0, problem.output_shape);
      return;
    }
    const Plan plan = convolver_.plan_for(problem);
    const Tensor output = context.allocate_output(0, problem.output_shape);
    convolver_.run(problem, plan, context.input(kInput), context.input(kWeight), output, context.parallel_for());
  }

 private:
  Convolver convolver_;
  const int64_t groups_;
  const std::optional<Shape> pads_;
};

}  // namespace

std::unique_ptr<OpKernel> make_fft_conv(const NodeInfo& node) { return std::make_unique<FftConv>(node); }

}  // namespace blockwave::ort
