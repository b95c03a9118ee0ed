// Streams, events, graphs and deferred errors.
//
// A stream does its work at once until it falls behind. From then on it does nothing until somebody waits
// for it. So a race always ends the same way, and no thread or clock is involved.
#pragma once

#include <c10/core/Stream.h>

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>

namespace emu {

using c10::StreamId;
using Work = std::function<void()>;

struct Queue {
  std::deque<Work> work;
  bool behind = false;
};

struct Event {
  StreamId stream;
  bool done = false, captured = false;
  std::chrono::steady_clock::time_point time;
};

struct Graph {
  std::vector<Work> work;
  std::set<StreamId> streams;
  bool failed = false;
};

// Never destroyed, since tensors outlive a library's static objects.
inline auto& mutex = *new std::recursive_mutex;
inline auto& queues = *new std::map<StreamId, Queue>;
inline auto& graphs = *new std::map<int, Graph>;
inline auto& sticky_error = *new std::string;

inline thread_local StreamId current_stream = 0;
inline thread_local c10::DeviceIndex current_device = 0;
inline int capture = 0;  // the graph that is being captured
inline bool launch_refused = false, sticky_error_seen = false;

inline bool is_capturing(StreamId stream) {
  return capture && graphs[capture].streams.count(stream);
}

inline void submit(StreamId stream, Work work) {
  if (is_capturing(stream)) {
    graphs[capture].work.push_back(std::move(work));
  } else if (queues[stream].behind) {
    queues[stream].work.push_back(std::move(work));
  } else {
    work();
  }
}

// Up to the event, or else to the end.
inline void advance(StreamId stream, const Event* event = nullptr) {
  Queue& queue = queues[stream];
  while (!queue.work.empty() && !(event && event->done)) {
    Work work = std::move(queue.work.front());
    queue.work.pop_front();
    try {
      work();
    } catch (const c10::Error& error) {
      sticky_error = "device-side assert triggered: " + error.msg();
    }
  }
  queue.behind = !queue.work.empty();
}

inline void advance_all() {
  for (auto& entry : queues) advance(entry.first);
}

inline void forbid_in_capture(bool is_captured) {
  if (is_captured) graphs[capture].failed = true;
  TORCH_CHECK(!is_captured, "EMU error: operation not permitted when stream is capturing");
}

inline void report_sticky_error() {
  sticky_error_seen = !sticky_error.empty();
  TORCH_CHECK(!sticky_error_seen, "EMU error: ", sticky_error);
}

inline void synchronize(StreamId stream) {
  forbid_in_capture(is_capturing(stream));
  advance(stream);
  report_sticky_error();
}

// As with cudaGetLastError, only the next launch reports a refused one. A copy or a wait does not.
inline void check_launch() {
  if (sticky_error_seen) report_sticky_error();
  TORCH_CHECK(!std::exchange(launch_refused, false), "EMU error: invalid configuration argument");
}

inline std::shared_ptr<Event> record_event(StreamId stream) {
  auto event = std::make_shared<Event>(Event{stream});
  event->done = event->captured = is_capturing(stream);
  submit(stream, [event] {
    event->done = true;
    event->time = std::chrono::steady_clock::now();
  });
  return event;
}

inline void wait_for_event(StreamId stream, const std::shared_ptr<Event>& event) {
  if (event->captured && capture) {
    graphs[capture].streams.insert(stream);
  } else if (!event->done) {
    queues[stream].behind = true;
    submit(stream, [event] { advance(event->stream, event.get()); });
  }
}

}  // namespace emu
