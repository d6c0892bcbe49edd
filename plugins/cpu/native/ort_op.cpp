// ai.blockwave::FftConv as an ONNX Runtime custom op.
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>

#include "convolver.h"
#include "isa.h"
#include "ort_abi.h"

namespace blockwave {
namespace {

void check(const ort::Api& api, OrtStatus* status) {
  if (!status) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, api.ReleaseStatus);
  throw std::runtime_error(api.GetErrorMessage(status));
}

// Only the message tells an absent attribute from one of another type.
bool is_present(const ort::Api& api, OrtStatus* status, const char* rule) {
  if (!status) return true;
  const bool absent = std::strstr(api.GetErrorMessage(status), "No attribute") != nullptr;
  api.ReleaseStatus(status);
  if (!absent) throw std::invalid_argument(rule);
  return false;
}

// No exception may cross into C.
template <class Body>
OrtStatus* guarded(const ort::Api& api, const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return api.CreateStatus(ort::kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    return api.CreateStatus(ort::kFail, "FftConv ran out of memory");
  } catch (const std::exception& error) {
    return api.CreateStatus(ort::kFail, error.what());
  } catch (...) {
    return api.CreateStatus(ort::kFail, "FftConv failed");
  }
}

class Node {
 public:
  Node(const ort::Api& api, const OrtKernelInfo* info, bool half)
      : api_(api), half_(half), convolver_(select_kernels(), has_constant_weight(info)) {
    // An attribute that is absent has Conv's default.
    if (!is_present(api_, api_.KernelInfoGetAttribute_int64(info, "group", &groups_), "group must be an integer"))
      groups_ = 1;
    size_t count = 0;
    if (is_present(api_, api_.KernelInfoGetAttributeArray_int64(info, "pads", nullptr, &count),
                   "pads must be integers")) {
      pads_.emplace(count);
      check(api_, api_.KernelInfoGetAttributeArray_int64(info, "pads", pads_->data(), &count));
    }
  }

  const ort::Api& api() const { return api_; }

  void compute(OrtKernelContext* context) {
    const OrtValue *x = input(context, 0), *w = input(context, 1);
    const Shape x_shape = shape_of(x);
    const Shape no_pads(2 * (std::max<size_t>(x_shape.size(), 2) - 2));
    const Problem problem = describe_problem(x_shape, shape_of(w), pads_.value_or(no_pads), groups_);
    const std::optional<Plan> plan = problem.batch ? std::optional(convolver_.plan_for(problem)) : std::nullopt;

    OrtValue* y = nullptr;
    check(api_, api_.KernelContext_GetOutput(context, 0, problem.output_shape.data(), problem.output_shape.size(), &y));
    if (!plan) return;
    convolver_.run(problem, *plan, tensor_of(x), tensor_of(w), tensor_of(y), [&](int count, const auto& body) {
      const auto call = [](void* erased, size_t index) {
        (*static_cast<const std::function<void(int)>*>(erased))(static_cast<int>(index));
      };
      check(api_,
            api_.KernelContext_ParallelFor(context, call, count, 0, const_cast<std::function<void(int)>*>(&body)));
    });
  }

 private:
  // ONNX Runtime is asked, not the constant_weight attribute: a caller can override an initializer.
  bool has_constant_weight(const OrtKernelInfo* info) const {
    int constant = 0;
    const OrtValue* value = nullptr;
    check(api_, api_.KernelInfoGetConstantInput_tensor(info, 1, &constant, &value));
    return constant != 0;
  }

  const OrtValue* input(const OrtKernelContext* context, size_t index) const {
    const OrtValue* value = nullptr;
    check(api_, api_.KernelContext_GetInput(context, index, &value));
    if (!value) throw std::invalid_argument("FftConv needs both X and W");
    return value;
  }

  Shape shape_of(const OrtValue* value) const {
    OrtTensorTypeAndShapeInfo* info = nullptr;
    check(api_, api_.GetTensorTypeAndShape(value, &info));
    const std::unique_ptr<OrtTensorTypeAndShapeInfo, void (*)(OrtTensorTypeAndShapeInfo*)> owned(
        info, api_.ReleaseTensorTypeAndShapeInfo);
    size_t rank = 0;
    check(api_, api_.GetDimensionsCount(info, &rank));
    Shape shape(rank);
    check(api_, api_.GetDimensions(info, shape.data(), rank));
    return shape;
  }

  Tensor tensor_of(const OrtValue* value) const {
    void* data = nullptr;
    check(api_, api_.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
    return {data, half_};
  }

  const ort::Api api_;
  const bool half_;
  Convolver convolver_;
  int64_t groups_ = 1;
  std::optional<Shape> pads_;
};

template <ort::ElementType Type>
const OrtCustomOp* op_for() {
  static const ort::CustomOp op = [] {
    ort::CustomOp op{};
    op.version = ort::kApiVersion;
    op.GetName = [](const OrtCustomOp*) { return "FftConv"; };
    op.GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
    op.GetStartVersion = op.GetEndVersion = [](const OrtCustomOp*) { return 1; };
    op.GetInputTypeCount = [](const OrtCustomOp*) -> size_t { return 2; };
    op.GetOutputTypeCount = [](const OrtCustomOp*) -> size_t { return 1; };
    op.GetInputType = op.GetOutputType = [](const OrtCustomOp*, size_t) { return Type; };
    op.GetInputCharacteristic = op.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return ort::kRequired; };
    op.GetInputMemoryType = [](const OrtCustomOp*, size_t) { return ort::kDefaultMemory; };
    op.CreateKernelV2 = [](const OrtCustomOp*, const OrtApi* table, const OrtKernelInfo* info, void** kernel) {
      const ort::Api api = ort::Api::from(table);
      return guarded(api, [&] { *kernel = new Node(api, info, Type == ort::kFloat16); });
    };
    op.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      Node& node = *static_cast<Node*>(kernel);
      return guarded(node.api(), [&] { node.compute(context); });
    };
    op.KernelDestroy = [](void* kernel) { delete static_cast<Node*>(kernel); };
    return op;
  }();
  return reinterpret_cast<const OrtCustomOp*>(&op);
}

// Sessions refer to the domain for as long as they live, so there is one, which is never freed.
OrtCustomOpDomain* shared_domain(const ort::Api& api) {
  static OrtCustomOpDomain* const domain = [&] {
    OrtCustomOpDomain* created = nullptr;
    check(api, api.CreateCustomOpDomain("ai.blockwave", &created));
    check(api, api.CustomOpDomain_Add(created, op_for<ort::kFloat>()));
    check(api, api.CustomOpDomain_Add(created, op_for<ort::kFloat16>()));
    return created;
  }();
  return domain;
}

}  // namespace
}  // namespace blockwave

extern "C" __attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(
    OrtSessionOptions* options, const blockwave::ort::ApiBase* base) noexcept {
  using namespace blockwave;
  const OrtApi* table = base->GetApi(ort::kApiVersion);
  if (!table) {
    const auto create_status = *reinterpret_cast<const decltype(ort::Api::CreateStatus)*>(base->GetApi(1));
    return create_status(ort::kFail, "blockwave needs ONNX Runtime 1.17 or later");
  }
  const ort::Api api = ort::Api::from(table);
  return guarded(api, [&] { check(api, api.AddCustomOpDomain(options, shared_domain(api))); });
}
