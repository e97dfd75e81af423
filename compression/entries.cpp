#include "compression/entries.hpp"

#include <algorithm>
#include <cstring>

#include "compression/codecs/codecs.hpp"
#include "compression/loops.hpp"

namespace ringlet {
namespace {

using EntryCount = std::uint32_t;
constexpr EntryCount kDenseMark = ~EntryCount{0};

Entries sum_of_two(const Entries& a, const Entries& b) {
  Entries sum(a.size() + b.size());
  const Entry* i = a.data();
  const Entry* j = b.data();
  const Entry* const a_end = i + a.size();
  const Entry* const b_end = j + b.size();
  Entry* out = sum.data();
  while (i != a_end && j != b_end) {
    if (i->index == j->index) {
      *out++ = {i->index, plus(i->value, j->value)};
      ++i, ++j;
      continue;
    }
    // Branchless, since which entry comes first is unpredictable.
    const Entry* const both[] = {i, j};
    const int second = j->index < i->index ? 1 : 0;
    *out++ = *both[second];
    i += 1 - second, j += second;
  }
  sum.resize(std::copy(j, b_end, std::copy(i, a_end, out)) - sum.data());
  return sum;
}

bool goes_dense(std::size_t entries, std::size_t count) {
  return entries * sizeof(Entry) >= count * sizeof(float);
}

}  // namespace

void check_sparse_length(std::size_t count) {
  if (count <= kLongestSparse) return;
  fail(ErrorCode::invalid_argument, "a sparse codec takes at most {} values, not {}",
       kLongestSparse, count);
}

Entries sum_of(std::vector<Entries> vectors) {
  for (std::size_t gap = 1; gap < vectors.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < vectors.size(); i += 2 * gap) {
      vectors[i] = sum_of_two(vectors[i], std::exchange(vectors[i + gap], {}));
    }
  }
  return std::move(vectors[0]);
}

std::size_t packed_bytes(std::size_t entries, std::size_t count) {
  return sizeof(EntryCount) + std::min(entries * sizeof(Entry), count * sizeof(float));
}

std::size_t pack_entries(const Entries& entries, std::size_t count, std::byte* payload) {
  const EntryCount header = goes_dense(entries.size(), count) ? kDenseMark : entries.size();
  std::memcpy(payload, &header, sizeof header);
  std::byte* body = payload + sizeof header;
  if (header == kDenseMark) {
    std::memset(body, 0, count * sizeof(float));
    for (const Entry& entry : entries) {
      std::memcpy(body + entry.index * sizeof(float), &entry.value, sizeof(float));
    }
  } else {
    std::ranges::copy(std::as_bytes(std::span(entries)), body);
  }
  return packed_bytes(entries.size(), count);
}

Entries unpack_entries(std::span<const std::byte> payload, std::size_t count) {
  EntryCount header = 0;
  if (payload.size() < sizeof header) fail_payload("it is cut short");
  std::memcpy(&header, payload.data(), sizeof header);
  const std::span<const std::byte> body = payload.subspan(sizeof header);
  Entries entries;
  if (header == kDenseMark) {
    expect_bytes(payload, packed_bytes(count, count));
    entries.reserve(count);
    for (std::size_t index = 0; index < count; ++index) {
      float value = 0;
      std::memcpy(&value, &body[index * sizeof value], sizeof value);
      if (magnitude_of(value) != 0) entries.push_back({static_cast<std::uint32_t>(index), value});
    }
    return entries;
  }
  if (goes_dense(header, count)) fail_payload("it has too many entries");
  expect_bytes(payload, packed_bytes(header, count));
  entries.resize(header);
  std::ranges::copy(body, reinterpret_cast<std::byte*>(entries.data()));
  std::size_t least = 0;
  for (const Entry& entry : entries) {
    if (entry.index < least || entry.index >= count) fail_payload("an index is out of place");
    least = std::size_t{entry.index} + 1;
  }
  return entries;
}

}  // namespace ringlet
