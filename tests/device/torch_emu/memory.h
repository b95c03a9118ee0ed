// A caching allocator that works as CUDA's does: segments are split by best fit, free neighbours merge, and
// each stream and each graph has a pool of its own. Reused memory keeps its contents.
//
// The addresses that tensors show are mapped without access. The data lies one segment's length further on.
#pragma once

#include <c10/core/Allocator.h>
#include <sys/mman.h>

#include "streams.h"

namespace emu {

constexpr size_t MiB = 1 << 20;

// A stream, or minus a graph; and whether the pool is for small blocks.
using Pool = std::pair<int64_t, bool>;

struct Block {
  size_t size;
  char* segment;
  size_t segment_size;
  Pool pool;
  std::set<StreamId> other_users;
};

inline auto& blocks = *new std::map<char*, Block>;
inline auto& cached = *new std::set<std::tuple<Pool, size_t, char*>>;
inline size_t capacity = 80 * 1024 * MiB, allocated = 0, reserved = 0;
inline bool raises_plain_errors = false;

inline size_t round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

inline char* data_at(void* address) {
  char* start = static_cast<char*>(address);
  return start ? start + blocks.at(start).segment_size : nullptr;
}

inline void empty_cache() {
  advance_all();
  for (auto entry = cached.begin(); entry != cached.end();) {
    auto [pool, size, address] = *entry;
    if (size == blocks.at(address).segment_size && !graphs.count(-pool.first)) {
      munmap(address, 2 * size);
      reserved -= size;
      blocks.erase(address);
      entry = cached.erase(entry);
    } else {
      ++entry;
    }
  }
}

inline char* new_segment(size_t wanted, Pool pool) {
  size_t size = wanted > MiB && wanted < 10 * MiB ? 20 * MiB : round_up(wanted, 2 * MiB);
  if (reserved + size > capacity) empty_cache();
  if (reserved + size > capacity) {
    auto message = "EMU out of memory. Tried to allocate " + std::to_string(size / MiB) + " MiB";
    TORCH_CHECK(!raises_plain_errors, message);
    TORCH_CHECK_WITH(OutOfMemoryError, false, message);
  }
  void* mapped = mmap(nullptr, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  char* address = static_cast<char*>(mapped);
  TORCH_CHECK(mapped != MAP_FAILED && !mprotect(address + size, size, PROT_READ | PROT_WRITE), "mmap failed");
  madvise(address + size, size, MADV_NOHUGEPAGE);
  reserved += size;
  blocks[address] = {size, address, size, pool};
  return address;
}

inline char* take(size_t size) {
  Pool pool{is_capturing(current_stream) ? -capture : current_stream, size <= MiB};
  char* address;
  auto fit = cached.lower_bound({pool, size, nullptr});
  if (fit != cached.end() && std::get<0>(*fit) == pool) {
    address = std::get<2>(*fit);
    cached.erase(fit);
  } else {
    address = new_segment(size, pool);
  }
  Block& block = blocks.at(address);
  if (size_t rest = block.size - size; rest > (pool.second ? 0 : MiB)) {
    blocks[address + size] = {rest, block.segment, block.segment_size, pool};
    cached.insert({pool, rest, address + size});
    block.size = size;
  }
  allocated += block.size;
  return address;
}

inline void give_back(char* address) {
  auto block = blocks.find(address);
  auto uncached = [&](auto other) {
    return other != blocks.end() && other->second.segment == block->second.segment &&
           cached.erase({other->second.pool, other->second.size, other->first});
  };
  if (auto next = std::next(block); uncached(next)) {
    block->second.size += next->second.size;
    blocks.erase(next);
  }
  if (block != blocks.begin() && uncached(std::prev(block))) {
    std::prev(block)->second.size += block->second.size;
    block = std::prev(blocks.erase(block));
  }
  cached.insert({block->second.pool, block->second.size, block->first});
}

inline void release(void* pointer) {
  std::lock_guard lock(mutex);
  char* address = static_cast<char*>(pointer);
  allocated -= blocks.at(address).size;
  // The block is reused once each stream that record_stream named has passed this point.
  std::shared_ptr<char> held(address, give_back);
  for (StreamId user : std::exchange(blocks.at(address).other_users, {})) submit(user, [held] {});
}

inline void record_stream(const c10::DataPtr& data, StreamId stream) {
  std::lock_guard lock(mutex);
  if (data) blocks.at(static_cast<char*>(data.get())).other_users.insert(stream);
}

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    std::lock_guard lock(mutex);
    char* address = size ? take(round_up(size, 512)) : nullptr;
    return {address, address, release, c10::Device(c10::kPrivateUse1, current_device)};
  }

  void copy_data(void* target, const void* source, size_t size) const override {
    std::lock_guard lock(mutex);
    char *to = data_at(target), *from = data_at(const_cast<void*>(source));
    submit(current_stream, [=] { std::copy_n(from, size, to); });
  }
};

inline auto& allocator = *new Allocator;

}  // namespace emu
