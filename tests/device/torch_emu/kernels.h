// Every op is torch's CPU kernel, run on the device's memory when its stream gets to it.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/resize_native.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/DeviceGuard.h>

#include "memory.h"

namespace emu {

using at::Tensor;
using c10::IValue;
using std::optional;
using torch::jit::Stack;

constexpr c10::DispatchKeySet CPU(c10::DispatchKey::CPU), DEVICE(c10::DispatchKey::PrivateUse1);
// Multiply-adds of a matrix product after which its stream is behind.
constexpr int64_t LONG_PRODUCT = 1 << 27;

inline bool has_float8 = true;

// No dispatch mode, autocast or autograd sees what a kernel does inside.
struct InsideKernel {
  c10::impl::ExcludeDispatchKeyGuard keys{c10::python_ks | c10::autograd_dispatch_keyset |
                                          c10::autocast_dispatch_keyset};
};

inline void check_dtype(c10::ScalarType dtype) {
  TORCH_CHECK(has_float8 || !c10::isFloat8Type(dtype), "EMU does not support ", dtype);
}

inline Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride, optional<c10::ScalarType> dtype,
                            optional<c10::Layout>, optional<c10::Device> device, optional<bool>) {
  c10::OptionalDeviceGuard guard(device);
  check_dtype(c10::dtype_or_default(dtype));
  return at::detail::empty_strided_generic(size, stride, &allocator, DEVICE, c10::dtype_or_default(dtype));
}

inline Tensor empty(c10::IntArrayRef size, optional<c10::ScalarType> dtype, optional<c10::Layout>,
                    optional<c10::Device> device, optional<bool>, optional<c10::MemoryFormat> format) {
  c10::OptionalDeviceGuard guard(device);
  check_dtype(c10::dtype_or_default(dtype));
  return at::detail::empty_generic(size, &allocator, DEVICE, c10::dtype_or_default(dtype), format);
}

inline void resize_storage(const c10::Storage& storage, size_t size) {
  c10::DeviceGuard guard(storage.device());
  c10::DataPtr data = allocator.allocate(size);
  allocator.copy_data(data.get(), storage.data(), std::min(size, storage.nbytes()));
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(size);
}

inline const Tensor& resize(const Tensor& self, c10::IntArrayRef size, optional<c10::MemoryFormat> format) {
  size_t needed = at::detail::computeStorageNbytesContiguous(size, self.itemsize(), self.storage_offset());
  if (size != self.sizes() && needed > self.storage().nbytes()) resize_storage(self.storage(), needed);
  return at::native::resize_(self, size, format);
}

// The same memory as a CPU tensor. Like a kernel's pointer, it does not keep that memory from being reused.
inline Tensor mapped(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  if (!tensor.numel()) return at::detail::empty_cpu(tensor.sizes(), tensor.scalar_type());
  c10::DataPtr data(data_at(tensor.storage().data_ptr().get()), c10::kCPU);
  c10::Storage storage(c10::Storage::use_byte_size_t(), tensor.storage().nbytes(), std::move(data));
  Tensor alias = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), CPU, tensor.dtype());
  c10::TensorImpl* view = alias.unsafeGetTensorImpl();
  view->set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

using Change = std::function<Tensor(const Tensor&)>;

inline IValue changed(const IValue& value, const Change& change) {
  if (value.isTensor() && value.toTensor().defined()) return change(value.toTensor());
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& each : value.toListRef()) list.push_back(changed(each, change));
  return list;
}

inline Stack changed(Stack values, const Change& change) {
  for (IValue& each : values) each = changed(each, change);
  return values;
}

inline std::vector<Tensor> tensors_in(const Stack& values) {
  std::vector<Tensor> found;
  changed(values, [&](const Tensor& each) { return found.emplace_back(each); });
  return found;
}

inline Stack run(const c10::OperatorHandle& op, Stack stack) {
  InsideKernel inside;
  for (IValue& each : stack) {
    if (each.isDevice()) each = c10::Device(c10::kCPU);
  }
  op.redispatchBoxed(CPU, &stack);
  return stack;
}

inline Tensor copy_from(const Tensor& source, const Tensor& target, bool non_blocking) {
  std::lock_guard lock(mutex);
  bool crosses = source.is_cpu() || target.is_cpu();
  bool is_memcpy = source.dtype() == target.dtype() && source.is_contiguous() && target.is_contiguous();
  if (!crosses && !is_memcpy) check_launch();
  check_dtype(source.scalar_type());
  check_dtype(target.scalar_type());
  if (crosses && !non_blocking) synchronize(current_stream);
  submit(current_stream, [from = mapped(source), to = mapped(target)] {
    InsideKernel inside;
    to.copy_(from);
  });
  return target;
}

// Whether the host has to see the operands' values before it can go on. Moves the host's indices over.
inline bool reads_values(const c10::OperatorHandle& op, Stack& arguments, c10::Device device) {
  bool reads = op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output);
  for (IValue& each : arguments) {
    if (!each.isOptionalTensorList()) continue;
    each = changed(each, [&](const Tensor& index) {
      reads |= index.scalar_type() == c10::kBool;
      return index.to(device);
    });
  }
  // Random numbers are the host's, and must be drawn in the order of the calls.
  return reads || (op.hasTag(at::Tag::nondeterministic_seeded) && !capture);
}

// For each result, the argument that it is written to, or None.
inline Stack written_arguments(const c10::FunctionSchema& schema, const Stack& arguments) {
  Stack written(schema.returns().size());
  for (size_t result = 0; result < written.size(); ++result) {
    for (size_t argument = 0; argument < arguments.size(); ++argument) {
      auto* returned = schema.returns()[result].alias_info();
      auto* given = schema.arguments()[argument].alias_info();
      if (returned && given && *returned == *given) written[result] = arguments[argument];
    }
  }
  return written;
}

inline void store(const Stack& results, const std::vector<Tensor>& targets) {
  InsideKernel inside;
  auto target = targets.begin();
  for (const Tensor& result : tensors_in(results)) {
    if (result.const_data_ptr() != target->const_data_ptr()) target->copy_(result);
    ++target;
  }
}

inline void launch(const c10::OperatorHandle& op, Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const c10::AliasInfo* alias = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  if ((alias && !alias->isWrite()) || schema.name() == "aten::set_" || schema.name() == "aten::is_set_to") {
    return op.redispatchBoxed(CPU, stack);  // These touch no data.
  }
  std::lock_guard lock(mutex);
  Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  c10::Device device(c10::kPrivateUse1, current_device);
  for (const Tensor& each : tensors_in(arguments)) device = each.is_cpu() ? device : each.device();
  bool waits = reads_values(op, arguments, device);
  Stack operands = changed(arguments, [&](const Tensor& each) {
    TORCH_CHECK(each.device() == device || (each.is_cpu() && !each.dim()), schema.name(),
                ": expected all tensors on the same device, but found ", device, " and ", each.device());
    check_dtype(each.scalar_type());
    return mapped(each);
  });
  check_launch();
  if (waits) synchronize(current_stream);

  bool is_late = queues[current_stream].behind || is_capturing(current_stream);
  Stack outputs = written_arguments(schema, arguments), results = outputs;
  auto has_shape = [](const IValue& each) { return each.isTensor() && each.toTensor().numel(); };
  if (!is_late) {
    results = run(op, operands);
  } else if (!std::all_of(outputs.begin(), outputs.end(), has_shape)) {
    InsideKernel inside;  // A run on zeros gives the results' shapes.
    auto zeros = [](const Tensor& each) { return each.dim() ? at::zeros_like(each) : each; };
    results = run(op, changed(operands, zeros));
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    IValue given = outputs[index];
    outputs[index] = changed(results[index], [&](const Tensor& result) {
      if (given.isTensor()) {
        const Tensor& written = given.toTensor();
        return result.sizes() == written.sizes() ? written : resize(written, result.sizes(), {});
      }
      return result.is_non_overlapping_and_dense()
                 ? empty_strided(result.sizes(), result.strides(), result.scalar_type(), {}, device, {})
                 : empty(result.sizes(), result.scalar_type(), {}, device, {}, {});
    });
  }
  std::vector<Tensor> targets = tensors_in(changed(outputs, mapped));
  if (is_late) {
    submit(current_stream, [op, operands, targets] { store(run(op, operands), targets); });
  } else {
    store(results, targets);
  }
  if (schema.name() == "aten::mm" && targets[0].numel() * arguments[0].toTensor().size(1) >= LONG_PRODUCT) {
    queues[current_stream].behind = true;
  }
  stack->insert(stack->end(), outputs.begin(), outputs.end());
}

// gloo works on the device's memory, once the stream has caught up.
inline void communicate(const c10::OperatorHandle& op, Stack* stack) {
  std::unique_lock lock(mutex);
  synchronize(current_stream);
  Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  Stack operands = changed(arguments, mapped);
  lock.unlock();
  std::vector<Tensor> given = tensors_in(arguments), aliases = tensors_in(operands);
  auto original = [&](const Tensor& result) {
    auto alias = std::ranges::find_if(aliases, [&](const Tensor& each) { return each.is_same(result); });
    return alias == aliases.end() ? result : given[alias - aliases.begin()];
  };
  for (const IValue& result : run(op, operands)) stack->push_back(changed(result, original));
}

}  // namespace emu
