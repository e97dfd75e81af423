// Each group sums densely. Its leader selects k entries, and sends each to the leader that owns its
// index. The owners sum, and send everyone their largest sums, of which all keep the same k. That
// is Ok-Topk (Li and Hoefler, 2022), with regions that a hash balances, so none need measuring.
//
// With p leaders, each sends under 2k words to the owners, and then under 2k + 10 sqrt(kp) words as
// an owner. From k = 100p on, that is under 5k in all. Under randomk all leaders pick the same
// indices, so a dense allreduce of k values suffices.
#include "collectives/call/compressed/sparse.hpp"

#include <map>

#include "base/hash.hpp"
#include "compression/codecs/codecs.hpp"
#include "compression/codecs/sparsifier.hpp"
#include "compression/select.hpp"

namespace ringlet {
namespace {

/// Each row of p indices is dealt to the p owners, beginning with one that a hash picks. So entries
/// spread evenly even if they crowd one layer or one column. A region's indices are row numbers.
struct Regions {
  std::size_t rows() const { return (count + owners - 1) / owners; }
  std::uint32_t turn(std::uint32_t row) const { return (mix(row, owners) >> 32) * owners >> 32; }

  std::vector<Entries> deal(const Entries& entries) const {
    std::vector<Entries> regions(owners);
    for (Entries& region : regions) region.reserve(quota(entries.size()));
    for (const Entry& entry : entries) {
      const std::uint32_t row = entry.index / owners;
      regions[(entry.index % owners + turn(row)) % owners].push_back({row, entry.value});
    }
    return regions;
  }

  /// Gives a region's entries the tensor's indices.
  void place(Entries& region, std::uint32_t owner) const {
    for (Entry& entry : region) {
      const std::size_t index =
          std::size_t{entry.index} * owners + (owner + owners - turn(entry.index)) % owners;
      if (index >= count) fail_payload("an index is out of place");
      entry.index = index;
    }
  }

  /// How many sums an owner sends: its expected share of the k largest, plus five standard
  /// deviations. In the rare case that it holds more of them, the next largest sums of other owners
  /// take their places.
  std::size_t quota(std::size_t k) const {
    const std::size_t share = (k + owners - 1) / owners;
    return std::min(k, share + static_cast<std::size_t>(std::ceil(5 * std::sqrt(share))));
  }

  std::size_t count;
  std::uint32_t owners;
};

/// An all-to-all among the leaders. `vectors` holds the entries for each leader, or a single vector
/// for all of them. On return it holds what each leader sent to this one.
Sequence exchange_entries(std::span<const int> leaders, std::size_t rows,
                          std::vector<Entries>& vectors) {
  std::vector<std::byte> sent;
  std::vector<std::size_t> sizes;
  std::vector<std::size_t> offsets;
  for (const Entries& entries : vectors) {
    offsets.push_back(sent.size());
    sent.resize(sent.size() + packed_bytes(entries.size(), rows));
    sizes.push_back(pack_entries(entries, rows, &sent[offsets.back()]));
  }
  sizes.resize(leaders.size(), sizes[0]);
  offsets.resize(leaders.size(), 0);

  std::vector<std::size_t> coming(leaders.size());
  Phase phase{all_to_all(sizes.data(), coming.data(), 1, DataType::u64), leaders};
  co_yield phase;
  std::size_t total = 0;
  for (const std::size_t bytes : coming) {
    if (bytes > packed_bytes(rows, rows)) fail_payload("it is too long");
    total += bytes;
  }
  std::vector<std::byte> received(total);
  phase.call =
      all_to_all_v(sent.data(), {sizes, offsets}, received.data(), {coming}, DataType::byte);
  co_yield phase;

  vectors.clear();
  std::span<const std::byte> rest = received;
  for (const std::size_t bytes : coming) {
    vectors.push_back(unpack_entries(rest.first(bytes), rows));
    rest = rest.subspan(bytes);
  }
}

void add_entries(const Entries& entries, float factor, std::span<float> values) {
  if (values.empty()) return;
  for (const Entry& entry : entries) values[entry.index] += factor * entry.value;
}

/// Sums the leaders' entries and keeps the k largest. An owner's other sums are added to `dropped`.
Sequence sum_by_region(const SparseGroups& groups, std::size_t count, std::size_t k,
                       Entries& entries, std::span<float> dropped) {
  const Regions regions{count, static_cast<std::uint32_t>(groups.leaders.size())};
  std::vector<Entries> vectors = regions.deal(entries);
  Sequence inner = exchange_entries(groups.leaders, regions.rows(), vectors);
  while (const Phase* phase = inner.next()) co_yield *phase;

  Entries owned = sum_of(std::move(vectors));
  vectors.assign(1, owned);
  keep_top(vectors[0], regions.quota(k));
  inner = exchange_entries(groups.leaders, regions.rows(), vectors);
  while (const Phase* phase = inner.next()) co_yield *phase;

  for (std::uint32_t owner = 0; owner < regions.owners; ++owner) {
    regions.place(vectors[owner], owner);
  }
  entries = sum_of(std::move(vectors));
  keep_top(entries, k);
  if (dropped.empty()) co_return;

  regions.place(owned, groups.number);
  Entries left_out;
  std::ranges::set_difference(owned, entries, std::back_inserter(left_out), {}, &Entry::index,
                              &Entry::index);
  add_entries(left_out, 1, dropped);
}

/// For entries that have the same indices on all leaders.
Sequence sum_in_place(const SparseGroups& groups, Entries& entries) {
  std::vector<float> values(entries.size());
  std::ranges::transform(entries, values.begin(), &Entry::value);
  const Phase phase{allreduce(values.data(), values.data(), values.size(), DataType::f32),
                    groups.leaders};
  co_yield phase;
  for (std::size_t i = 0; i < values.size(); ++i) entries[i].value = values[i];
}

/// Returns the entries that the codec keeps. May overwrite `values`.
Entries kept_by(const Compression& compression, std::span<float> values, std::uint64_t seed) {
  if (compression.sparsifier != nullptr) return compression.sparsifier->select(values, seed);
  std::vector<std::byte> payload(compression.codec->max_bytes(values.size()));
  payload.resize(compression.codec->encode(values, payload.data(), seed));
  compression.codec->decode(payload, values, seed);
  return at_least(values, 1);
}

}  // namespace

SparseGroups::SparseGroups(const Compression& compression, const Topology& topology, int rank) {
  const auto label_of = [&](int member) {
    if (compression.links == Compression::Links::all) return member;
    return compression.links == Compression::Links::hosts ? topology.host_of(member)
                                                          : topology.slice_of(member);
  };
  std::map<int, int> numbers;
  for (int member = 0; member < topology.size(); ++member) {
    if (numbers.emplace(label_of(member), leaders.size()).second) leaders.push_back(member);
    if (label_of(member) == label_of(rank)) mine.push_back(member);
  }
  number = numbers[label_of(rank)];
  leads = mine[0] == rank;
}

Sequence sparse_sum(const Compression& compression, const SparseGroups& groups,
                    std::span<float> values, std::span<float> dropped, std::uint64_t seed) {
  const std::size_t count = values.size();
  Phase within{reduce(values.data(), values.data(), count, DataType::f32, 0), groups.mine};
  if (groups.mine.size() > 1) co_yield within;

  if (groups.leads) {
    if (!dropped.empty()) std::ranges::copy(values, dropped.begin());
    Entries entries = kept_by(compression, values, seed);
    add_entries(entries, -1, dropped);
    const Sparsifier* sparsifier = compression.sparsifier;
    const std::size_t k = sparsifier != nullptr ? sparsifier->most_kept(count) : count;
    Sequence inner = sparsifier != nullptr && sparsifier->follows_seed()
                         ? sum_in_place(groups, entries)
                         : sum_by_region(groups, count, k, entries, dropped);
    while (const Phase* phase = inner.next()) co_yield *phase;
    std::ranges::fill(values, 0);
    for (const Entry& entry : entries) values[entry.index] = entry.value;
  }

  within.call = broadcast(values.data(), values.data(), count, DataType::f32, 0);
  if (groups.mine.size() > 1) co_yield within;
}

}  // namespace ringlet
