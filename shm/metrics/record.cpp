#include "shm/metrics/record.hpp"

#include <algorithm>
#include <cmath>

#include "base/hash.hpp"
#include "base/wire.hpp"

namespace ringlet::metrics {
namespace {

constexpr std::size_t kLongestDescription = std::size_t{16} << 10;

std::size_t whole_lines(std::size_t bytes) { return (bytes + kLine - 1) / kLine * kLine; }

bool is_name(std::string_view text, bool colons) {
  const auto digit = [](char c) { return c >= '0' && c <= '9'; };
  return !text.empty() && !digit(text[0]) && std::ranges::all_of(text, [&](char c) {
    return digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
           (colons && c == ':');
  });
}

void check(const Description& series) {
  const auto refuse = [&](const std::string& why) {
    fail(ErrorCode::invalid_argument, "the metric '{}': {}", series.name, why);
  };
  if (series.kind > Kind::histogram || series.labels.size() % 2 != 0) refuse("it is damaged");
  if (!is_name(series.name, true))
    refuse("a name has letters, digits, '_' and ':', and no digit first, as in steps_total");
  for (std::size_t i = 0; i < series.labels.size(); i += 2) {
    const std::string& label = series.labels[i];
    if (!is_name(label, false))
      refuse("the label '" + label + "' must have letters, digits and '_', and no digit first");
    if (label.starts_with("__") || label == kJobLabel || label == "le")
      refuse("the label '" + label + "' is reserved");
  }
  const std::vector<double>& bounds = series.bounds;
  if (bounds.size() > HistogramSlot::kMostBounds)
    refuse(
        fmt::format("it has {} bounds; the most is {}", bounds.size(), HistogramSlot::kMostBounds));
  if (!std::ranges::all_of(bounds, [](double bound) { return std::isfinite(bound); }) ||
      std::ranges::adjacent_find(bounds, std::greater_equal{}) != bounds.end()) {
    refuse("its bounds must be finite and rising; one for +Inf is added");
  }
}

}  // namespace

std::string_view name_of(Kind kind) {
  return kind == Kind::counter ? "counter" : kind == Kind::gauge ? "gauge" : "histogram";
}

std::uint64_t digest_of(std::string_view bytes) {
  std::uint64_t digest = 0;
  for (const unsigned char byte : bytes) digest = mix(digest, byte);
  return digest;
}

Description Description::checked(Kind kind, std::string_view name, std::string_view help,
                                 const Labels& labels, const std::vector<double>& bounds) {
  Description series{kind, std::string(name), std::string(help), {}, bounds};
  std::map<std::string, std::string> sorted;
  for (const Label& label : labels) {
    if (!sorted.emplace(label.name, label.value).second)
      fail(ErrorCode::invalid_argument, "the metric '{}' has the label '{}' twice", name,
           label.name);
  }
  for (const auto& [label, value] : sorted) {
    if (!value.empty()) series.labels.insert(series.labels.end(), {label, value});
  }
  check(series);
  if (pack(series).size() > kLongestDescription) {
    fail(ErrorCode::invalid_argument, "the metric '{}': its help and labels take over {} bytes",
         name, kLongestDescription);
  }
  return series;
}

std::string Description::identity() const { return pack(kind, name, labels, bounds); }

std::string Description::head() const {
  const std::string packed = pack(*this);
  std::string head = pack(RecordHead{packed.size(), digest_of(packed)}) + packed;
  head.resize(whole_lines(head.size()));
  return head;
}

std::size_t Description::slot_bytes() const {
  return kind == Kind::histogram ? sizeof(HistogramSlot) : kLine;
}

// Every kind of slot starts with a double.
std::vector<double> SeriesRecord::values() const {
  std::vector<double> values{reinterpret_cast<std::atomic<double>*>(slot)->load()};
  if (description.kind == Kind::counter)
    values[0] += static_cast<double>(reinterpret_cast<CounterSlot*>(slot)->whole);
  if (description.kind == Kind::histogram) {
    const auto& buckets = reinterpret_cast<HistogramSlot*>(slot)->buckets;
    values.insert(values.end(), buckets.begin(), buckets.begin() + description.bounds.size() + 1);
  }
  return values;
}

void SeriesRecord::add(const std::vector<double>& values) const {
  reinterpret_cast<std::atomic<double>*>(slot)->fetch_add(values[0]);
  for (std::size_t i = 1; i < values.size(); ++i)
    reinterpret_cast<HistogramSlot*>(slot)->buckets[i - 1] += static_cast<std::uint64_t>(values[i]);
}

bool read_records(std::byte* writer_slot, std::size_t used,
                  std::vector<SeriesRecord>& records) try {
  const std::string_view bytes(reinterpret_cast<const char*>(writer_slot), used);
  for (std::size_t at = sizeof(WriterSlotLayout); at < used;) {
    const auto head = unpack<RecordHead>(bytes.substr(at));
    const std::string_view packed = bytes.substr(at + sizeof head, head.description_bytes);
    if (digest_of(packed) != head.digest) return false;
    auto description = unpack<Description>(packed);
    check(description);
    const std::size_t slot = at + whole_lines(sizeof head + packed.size());
    at = slot + description.slot_bytes();
    if (at > used) return false;
    records.push_back({std::move(description), writer_slot + slot});
  }
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace ringlet::metrics
