#include "collectives/call/arguments.hpp"

#include "collectives/call/host_memory.hpp"
#include "compression/convert.hpp"
#include "compression/residual.hpp"

namespace ringlet {
namespace {

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::invalid_argument, format, std::forward<Args>(args)...);
}

std::size_t checked(std::size_t count, DataType type) {
  if (count > kMaxBytes || count * size_of(type) > kMaxBytes) {
    refuse("the count {} x {} is more than memory can hold", count, name_of(type));
  }
  return count;
}

void check_length(std::size_t length, int size, std::string_view what) {
  if (length != static_cast<std::size_t>(size))
    refuse("there are {} {} for {} ranks", length, what, size);
}

bool is_coded(const Call& call) {
  return call.feedback != nullptr || (!call.codec.empty() && compression_of(call).digest != 0);
}

/// Sums and codecs work on elements. All else moves bytes.
bool is_typed(const Call& call) { return shape_of(call.collective).reduces || is_coded(call); }

void check_lossy(const Call& call) {
  const Shape& shape = shape_of(call.collective);
  if (!takes_codec(call.collective))
    refuse("it takes no codec; allreduce, reduce_scatter, all_gather, all_to_all and broadcast do");
  if (!is_compressible(call.type))
    refuse("a codec takes f32, bf16 or f16, not {}", name_of(call.type));
  if (shape.reduces && call.op != Op::sum && call.op != Op::average && call.op != Op::scaled_sum) {
    refuse("a codec takes the operators sum, avg and scaled_sum, not {}", name_of(call.op));
  }
}

void sign_codec(const Call& call, Signature& signature) {
  const Compression& compression = compression_of(call);
  const bool is_aggregators =
      call.feedback != nullptr && !Residual::of(*call.feedback)->tensors.empty();
  if (compression.allowed_error || (compression.for_tensors != nullptr && !is_aggregators))
    compression.refuse_outside_aggregation();
  if (!compression.is_lossless || call.feedback != nullptr) check_lossy(call);
  if (is_tagged(call.collective) || call.collective == Collective::barrier)
    refuse("it takes no codec");
  signature.codec = mix(mix(compression.digest, call.seed), call.feedback != nullptr ? 1 : 0) | 1;
  compression.text.copy(signature.codec_text.data(), signature.codec_text.size());
}

void sign_counts(const Call& call, const Layout& layout, int size, std::size_t items,
                 Signature& signature) {
  check_length(layout.counts.size(), size, "counts");
  for (const std::size_t count : layout.counts) {
    signature.count += checked(count, call.type) * items;
    signature.list = mix(signature.list, count * items);
  }
}

void sign_destinations(std::span<const int> destinations, int size, Signature& signature) {
  check_length(destinations.size(), size, "destinations");
  std::vector<bool> taken(size);
  for (const int to : destinations) {
    signature.list = mix(signature.list, to);
    if (to == kNobody) continue;
    if (to < 0 || to >= size) refuse("the destination {} is not one of the {} ranks", to, size);
    if (taken[to]) refuse("rank {} is the destination of two ranks", to);
    taken[to] = true;
  }
}

void list_blocks(const Call& call, const Layout& layout, int size, std::size_t items, Side& side) {
  check_length(layout.counts.size(), size, "counts");
  if (!layout.offsets.empty()) check_length(layout.offsets.size(), size, "offsets");
  std::size_t packed = 0;
  side.listed.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    const std::size_t count = checked(layout.counts[rank], call.type);
    const std::size_t offset = layout.offsets.empty() || count == 0 ? packed : layout.offsets[rank];
    side.listed.push_back({count == 0 ? 0 : checked(offset, call.type) * items, count * items});
    side.longest = std::max(side.longest, count * items);
    packed += count;
  }
  side.total = checked(packed, call.type) * items;
}

/// `count` is in items.
void cut_evenly(Shape::Cut cut, std::size_t count, int blocks, Side& side) {
  constexpr std::size_t kGrain = 16;  // So that blocks of f32 begin at cache lines.
  if (cut == Shape::unused) return;
  side.total = side.longest = count;
  if (cut == Shape::per_rank) {
    side.stride = count;
    side.total = count * blocks;
  } else if (cut == Shape::whole && blocks > 1) {
    side.stride = (count + blocks * kGrain - 1) / (blocks * kGrain) * kGrain;
    side.longest = std::min(side.stride, count);
  }
}

struct Span {
  std::uintptr_t begin;
  std::uintptr_t end;
  bool written;
  bool operator<(const Span& other) const { return begin < other.begin; }
};

Span span_of(const Side& side, Extent extent, std::size_t item_size, bool written) {
  const auto begin = reinterpret_cast<std::uintptr_t>(side.base) + extent.offset * item_size;
  return {begin, begin + extent.count * item_size, written};
}

void check_memory(const Side& side, std::size_t item_size, std::string_view name) {
  if (side.total == 0) return;
  if (side.base == nullptr) refuse("the {} is null", name);
  const auto used = std::ranges::find_if(side.listed, [](Extent block) { return block.count > 0; });
  if (!HostMemory::holds(side.base + (used == side.listed.end() ? 0 : used->offset * item_size)))
    refuse("the {} is not in host memory; if it is on a GPU or another device, pass a copy", name);
}

[[noreturn]] void refuse_overlap() {
  refuse("the buffers overlap in part; in place, a block has one address in input and output");
}

void check_even_overlap(int rank, Binding& b) {
  const Span read = span_of(b.input, {0, b.input.total}, b.item_size, false);
  const Span written = span_of(b.output, {0, b.output.total}, b.item_size, true);
  if (std::max(read.begin, written.begin) >= std::min(read.end, written.end)) return;
  b.in_place = span_of(b.input, b.input.block(rank), b.item_size, false).begin ==
               span_of(b.output, b.output.block(rank), b.item_size, true).begin;
  if (!b.in_place) refuse_overlap();
}

void check_listed_overlap(int rank, int size, Binding& b) {
  std::vector<Span> spans;
  for (int block = 0; block < size; ++block) {
    const auto span = [&](const Side& side, bool written) {
      const bool there = block == rank || !side.listed.empty();
      return span_of(side, there ? side.block(block) : Extent{}, b.item_size, written);
    };
    const Span read = span(b.input, false);
    const Span written = span(b.output, true);
    const bool same = read.begin == written.begin && read.end == written.end;
    if (written.begin < written.end) spans.push_back(written);
    if (read.begin < read.end && !same) spans.push_back(read);
    b.in_place |= same && read.begin < read.end;
  }
  std::sort(spans.begin(), spans.end());
  std::uintptr_t any_end = 0;
  std::uintptr_t written_end = 0;
  for (const Span& span : spans) {
    if (span.written && span.begin < written_end)
      refuse("two receive blocks overlap; give each rank's block its own place in the output");
    if (span.begin < (span.written ? any_end : written_end)) refuse_overlap();
    any_end = std::max(any_end, span.end);
    if (span.written) written_end = span.end;
  }
}

void bind_listed(const Call& call, int rank, int size, std::size_t items, Binding& b) {
  const Shape& shape = shape_of(call.collective);
  const Shape::Cut input = shape.input_on(rank, call.root);
  const Shape::Cut output = shape.output_on(rank, call.root);
  if (input == Shape::per_rank) list_blocks(call, call.input_layout, size, items, b.input);
  if (output == Shape::per_rank) list_blocks(call, call.output_layout, size, items, b.output);
  // Without a root, a rank's own count is in the layout.
  const auto own_count = [&](const Side& other) {
    return shape.rooted == Shape::no_root ? other.listed[rank].count : call.count * items;
  };
  if (input == Shape::own) cut_evenly(input, own_count(b.output), 1, b.input);
  if (output == Shape::own) cut_evenly(output, own_count(b.input), 1, b.output);
  if (input != Shape::unused && output != Shape::unused &&
      b.input.block(rank).count != b.output.block(rank).count) {
    refuse("this rank sends itself {} bytes but expects {}",
           b.input.block(rank).count * b.item_size, b.output.block(rank).count * b.item_size);
  }
}

}  // namespace

Signature signature_of(const Call& call, int size) {
  if (static_cast<std::size_t>(call.collective) >= kCollectives || call.type > DataType::c128) {
    refuse("the collective or the type is unknown");
  }
  const Shape& shape = shape_of(call.collective);
  const bool typed = is_typed(call);
  const std::size_t items = typed ? 1 : size_of(call.type);
  Signature signature{.collective = call.collective};
  if (!call.algorithm.empty() && call.algorithm != kAdaptive)
    signature.algorithm = number_of(algorithm_named(call.collective, call.algorithm));
  if (is_coded(call)) sign_codec(call, signature);
  if (call.inputs != Call::Inputs::all) {
    if (call.collective != Collective::allreduce || signature.codec != 0)
      refuse("only an allreduce without a codec can be a scan");
    signature.root = call.inputs == Call::Inputs::up_to_own ? kScanRoot : kExclusiveScanRoot;
  }
  if (call.collective == Collective::barrier) return signature;

  if (typed) signature.type = call.type;
  if (shape.reduces) {
    signature.op = call.op;
    if (call.op == Op::scaled_sum) signature.scale_bits = std::bit_cast<std::uint64_t>(call.scale);
  }
  if (shape.rooted != Shape::no_root || is_tagged(call.collective)) {
    const bool any = call.collective == Collective::receive;
    if ((call.root < 0 || call.root >= size) && !(any && call.root == kAnySource)) {
      refuse("the {} {} is not one of the {} ranks", is_tagged(call.collective) ? "peer" : "root",
             call.root, size);
    }
    if (call.tag < 0 && !(any && call.tag == kAnyTag)) refuse("the tag {} is negative", call.tag);
    signature.root = call.root;
  }
  const std::size_t count = checked(call.count, call.type);
  if (!shape.listed) signature.count = count * items;
  if (call.collective == Collective::all_gather_v)
    sign_counts(call, call.output_layout, size, items, signature);
  if (call.collective == Collective::reduce_scatter_v)
    sign_counts(call, call.input_layout, size, items, signature);
  if (call.collective == Collective::permute) sign_destinations(call.destinations, size, signature);
  return signature;
}

void bind(const Call& call, int rank, int size, int blocks, Binding& b) {
  if (call.collective == Collective::barrier) return;
  const Shape& shape = shape_of(call.collective);
  const bool typed = is_typed(call);
  const std::size_t items = typed ? 1 : size_of(call.type);
  b.item_size = typed ? size_of(call.type) : 1;
  // The input is never written through this pointer.
  b.input.base = const_cast<std::byte*>(static_cast<const std::byte*>(call.input));
  b.output.base = static_cast<std::byte*>(call.output);
  if (shape.listed) {
    bind_listed(call, rank, size, items, b);
  } else {
    const bool idle = call.collective == Collective::permute && call.destinations[rank] == kNobody;
    cut_evenly(idle ? Shape::unused : shape.input_on(rank, call.root), call.count * items, blocks,
               b.input);
    cut_evenly(shape.output_on(rank, call.root), call.count * items, blocks, b.output);
  }
  check_memory(b.input, b.item_size, "input");
  check_memory(b.output, b.item_size, "output");
  shape.listed ? check_listed_overlap(rank, size, b) : check_even_overlap(rank, b);
}

std::pair<int, int> partners_in(std::span<const int> destinations, int rank) {
  const auto source = std::ranges::find(destinations, rank);
  return {destinations[rank],
          source == destinations.end() ? kNobody : source - destinations.begin()};
}

}  // namespace ringlet
