// Registers the device with torch, and gives __init__.py the controls that torch has no interface for.
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <torch/library.h>

#include "kernels.h"

namespace emu {

constexpr int DEVICES = 4, SIDE_STREAMS = 32;

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

struct Guard final : c10::impl::DeviceGuardImplInterface {
  static std::shared_ptr<Event>& held(void* event) { return *static_cast<std::shared_ptr<Event>*>(event); }

  c10::DeviceType type() const override { return c10::kPrivateUse1; }
  DeviceIndex deviceCount() const noexcept override { return DEVICES; }
  Device getDevice() const override { return {type(), current_device}; }
  void setDevice(Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override {
    if (device.has_index()) current_device = device.index();
  }
  Device exchangeDevice(Device device) const override {
    Device before = getDevice();
    setDevice(device);
    return before;
  }

  Stream stream(Device device, StreamId id) const {
    return Stream(Stream::UNSAFE, device.has_index() ? device : getDevice(), id);
  }
  Stream getStream(Device device) const override { return stream(device, current_stream); }
  Stream getDefaultStream(Device device) const override { return stream(device, 0); }
  Stream getNewStream(Device device, int) const override {
    static int made = 0;
    return stream(device, 1 + made++ % SIDE_STREAMS);
  }
  Stream exchangeStream(Stream next) const override {
    return stream(next.device(), std::exchange(current_stream, next.id()));
  }
  bool isStreamCapturing(const Stream& stream) const override { return is_capturing(stream.id()); }
  void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
    record_stream(data, stream.id());
  }

  void synchronizeStream(const Stream& stream) const override {
    std::lock_guard lock(mutex);
    synchronize(stream.id());
  }
  void synchronizeDevice(DeviceIndex) const override {
    std::lock_guard lock(mutex);
    forbid_in_capture(capture);
    advance_all();
    report_sticky_error();
  }
  void synchronizeEvent(void* event) const override {
    std::lock_guard lock(mutex);
    if (event && !held(event)->done) advance(held(event)->stream, held(event).get());
    report_sticky_error();
  }
  // Whoever polls is told "not yet" once.
  bool queryStream(const Stream& stream) const override {
    bool was_idle = !queues[stream.id()].behind;
    synchronizeStream(stream);
    return was_idle;
  }
  bool queryEvent(void* event) const override {
    bool was_done = !event || held(event)->done;
    synchronizeEvent(event);
    return was_done;
  }

  void record(void** event, const Stream& stream, DeviceIndex, c10::EventFlag) const override {
    std::lock_guard lock(mutex);
    if (!*event) *event = new std::shared_ptr<Event>;
    held(*event) = record_event(stream.id());
  }
  void block(void* event, const Stream& stream) const override {
    std::lock_guard lock(mutex);
    if (event) wait_for_event(stream.id(), held(event));
  }
  void destroyEvent(void* event, DeviceIndex) const noexcept override {
    delete static_cast<std::shared_ptr<Event>*>(event);
  }
  double elapsedTime(void* start, void* end, DeviceIndex) const override {
    TORCH_CHECK(held(start)->done && held(end)->done, "EMU error: device not ready");
    return std::chrono::duration<double, std::milli>(held(end)->time - held(start)->time).count();
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t size) const override {
    resize_storage(storage, size);
  }
};

void record_tensor(Tensor& tensor, Stream stream) {
  record_stream(tensor.storage().data_ptr(), stream.id());
}

torch::Library& library(const char* name) {
  return *new torch::Library(torch::Library::IMPL, name, c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
}

extern "C" {

void install() {
  c10::impl::registerDeviceGuard(c10::kPrivateUse1, new Guard);
  c10::SetAllocator(c10::kPrivateUse1, &allocator);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  library("_").fallback(torch::CppFunction::makeFromBoxedFunction<launch>());

  torch::Library& aten = library("aten");
  aten.impl("empty.memory_format", empty).impl("empty_strided", empty_strided).impl("resize_", resize);
  aten.impl("_copy_from", copy_from).impl("record_stream", record_tensor);
  // torch's own version for other devices raises, or takes these apart.
  for (const char* name : {"convolution", "convolution_backward", "native_layer_norm", "native_group_norm"}) {
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<launch>());
  }

  struct : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  } silence;
  c10::WarningUtils::WarningHandlerGuard replacing_kernels(&silence);
  torch::Library& c10d = library("c10d");
  for (const c10::OperatorName& op : c10::Dispatcher::singleton().getAllOpNames()) {
    if (op.getNamespace() == "c10d") {
      c10d.impl(c10::toString(op).c_str(), torch::CppFunction::makeFromBoxedFunction<communicate>());
    }
  }
}

void stall() { queues[current_stream].behind = true; }
void refuse_launch() { launch_refused = true; }
void access_illegal_address() {
  submit(current_stream, [] { sticky_error = "an illegal memory access was encountered"; });
}
void release_cache() { empty_cache(); }

int begin_capture() {
  static int made = 0;
  graphs[capture = ++made].streams = {current_stream};
  return capture;
}
int end_capture() { return !graphs[std::exchange(capture, 0)].failed; }
void drop_graph(int graph) { graphs.erase(graph); }
void replay(int graph) {
  stall();
  for (const Work& work : graphs[graph].work) submit(current_stream, work);
}

size_t *capacity_bytes = &capacity, *allocated_bytes = &allocated, *reserved_bytes = &reserved;
bool *plain_errors = &raises_plain_errors, *float8 = &has_float8;
}

}  // namespace emu
