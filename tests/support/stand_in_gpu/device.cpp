// Gives a CPU build of PyTorch a device named "cuda", whose memory is the host's and whose kernels are the CPU's.
//
// Each op relabels its tensors as the CPU's, runs the CPU's kernel, and labels them and its results as the device's
// again. The device also has these habits of a real GPU:
//   - An op refuses operands that are on different devices.
//   - A bad index ends the context, so that every later op in the process fails.
//   - A context does not survive a fork.
//   - index_add adds in another order each time, unless deterministic algorithms are on.
//   - A convolution rounds its input as TF32 does, unless that is turned off.
// To plant a fault, set STAND_IN_DOUBLES to an op such as aten::tanh. Its results on the device are then doubled.
#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <torch/library.h>
#include <unistd.h>

namespace {

const c10::Device GPU(c10::kCUDA, 0), CPU(c10::kCPU);
const char* ASSERTED = "CUDA error: device-side assert triggered";
pid_t context_owner = 0;
bool is_poisoned = false;

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::Device exchangeDevice(c10::Device) const override { return GPU; }
  c10::Device getDevice() const override { return GPU; }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  c10::Stream getStream(c10::Device) const override { return c10::Stream(c10::Stream::DEFAULT, GPU); }
  c10::Stream getDefaultStream(c10::Device) const override { return getStream(GPU); }
  c10::Stream exchangeStream(c10::Stream) const override { return getStream(GPU); }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
    memory.unsafe_set_device(GPU);
    return memory;
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

struct Hooks final : at::CUDAHooksInterface {
  explicit Hooks(at::CUDAHooksArgs) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return 1; }
  c10::DeviceIndex getCurrentDevice() const override { return 0; }
  c10::Allocator* getCUDADeviceAllocator() const override { return c10::GetAllocator(c10::kCUDA); }
};

// PyTorch has no public way to change the device of a tensor in place.
struct Labels : c10::TensorImpl {
  static constexpr auto device = &Labels::device_opt_;
};

void label(const c10::Storage& storage, c10::Device device) {
  storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().unsafe_set_device(device);
}

void label(const std::vector<at::Tensor>& tensors, c10::Device device) {
  for (const at::Tensor& tensor : tensors) {
    tensor.unsafeGetTensorImpl()->_change_backend_component_keys(device);
    tensor.unsafeGetTensorImpl()->*Labels::device = device;
    label(tensor.storage(), device);
  }
}

void add_tensors(const c10::IValue& value, std::vector<at::Tensor>& tensors) {
  if (value.isTensor() && value.toTensor().has_storage()) {
    tensors.push_back(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) add_tensors(item, tensors);
  }
}

bool has_any(const std::string& text, std::initializer_list<const char*> words) {
  return std::any_of(words.begin(), words.end(), [&](const char* word) { return text.find(word) != text.npos; });
}

void check_context() {
  if (context_owner == 0) context_owner = getpid();
  TORCH_CHECK(context_owner == getpid(), "Cannot re-initialize CUDA in forked subprocess");
  TORCH_CHECK(!is_poisoned, ASSERTED);
}

at::Tensor flipped(const at::Tensor& tensor, int64_t axis) {
  return tensor.dim() ? tensor.flip({axis}) : tensor;
}

void reorder_atomic_adds(const std::string& name, c10::IValue* arguments) {
  static int calls = 0;
  if (name == "aten::index_add" && !at::globalContext().deterministicAlgorithms() && ++calls % 3) {
    arguments[2] = flipped(arguments[2].toTensor(), 0);
    arguments[3] = flipped(arguments[3].toTensor(), arguments[1].toInt());
  }
}

bool is_set_to(const char* variable, const std::string& value) {
  return std::getenv(variable) && value == std::getenv(variable);
}

void round_as_tf32(const std::string& name, c10::IValue* arguments) {
  if (name != "aten::convolution" || arguments[0].toTensor().scalar_type() != c10::kFloat) return;
  if (at::globalContext().allowTF32CuDNN() && !is_set_to("NVIDIA_TF32_OVERRIDE", "0")) {
    arguments[0] = arguments[0].toTensor().to(c10::kHalf).to(c10::kFloat);
  }
}

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::string& name = op.schema().name();
  const size_t first = stack->size() - op.schema().arguments().size();
  std::vector<at::Tensor> operands, on_device, results;
  std::vector<c10::Storage> storages;
  bool stays_on_device = true;
  for (size_t at = first; at < stack->size(); at++) {
    c10::IValue& argument = (*stack)[at];
    add_tensors(argument, operands);
    if (argument.isStorage()) storages.push_back(argument.toStorage());
    if (argument.isDevice() && !argument.toDevice().is_meta()) {
      stays_on_device = argument.toDevice().is_cuda();
      argument = CPU;
    }
  }
  // The fake tensors that a compiler traces with have the device's dispatch key, and no memory.
  if (!operands.empty() && operands[0].storage().device().is_meta()) {
    return op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::Meta), stack);
  }
  check_context();
  const bool may_mix = has_any(name, {"copy", "::index", "_index_put", "_unsafe_index", "ctc_loss", "_like", "::new_"});
  for (const at::Tensor& operand : operands) {
    TORCH_CHECK(operand.is_cuda() || operand.dim() == 0 || may_mix,
                "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!");
    if (operand.is_cuda()) on_device.push_back(operand);
  }
  label(on_device, CPU);
  for (const c10::Storage& storage : storages) label(storage, CPU);
  try {
    reorder_atomic_adds(name, stack->data() + first);
    round_as_tf32(name, stack->data() + first);
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    if (is_set_to("STAND_IN_DOUBLES", name)) stack->back().toTensor().mul_(2);
  } catch (const std::exception& error) {
    label(on_device, GPU);
    is_poisoned = has_any(error.what(), {"out of bounds for dim", "index out of range in self", "between 0 and 1"});
    check_context();
    throw;
  }
  for (size_t at = first; stays_on_device && at < stack->size(); at++) add_tensors((*stack)[at], results);
  for (const at::Tensor& result : results) {
    auto is_result = [&](const at::Tensor& operand) { return operand.is_same(result); };
    if (result.is_cpu() && std::none_of(operands.begin(), operands.end(), is_result)) on_device.push_back(result);
  }
  label(on_device, GPU);
}

}  // namespace

namespace at {
C10_REGISTER_CLASS(CUDAHooksRegistry, CUDAHooks, Hooks)
}

extern "C" {

// This must run before PyTorch is imported.
void install() {
  c10::impl::registerDeviceGuard(c10::kCUDA, new Guard);
  c10::SetAllocator(c10::kCUDA, new Allocator);
  auto* library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const c10::OperatorHandle op = *c10::Dispatcher::singleton().findOp(name);
    const bool is_composite = op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
                              !op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
    if (name.getNamespace() == "aten" && !is_composite && op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU)) {
      library->impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
    }
  }
}

bool has_context() { return context_owner != 0; }
}
