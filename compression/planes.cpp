// The packed format: for each plane of each run, its length and then its bytes. If the length
// equals the run's count, the bytes are raw. Otherwise they are a zstd frame.
#include "compression/planes.hpp"

#define ZSTD_STATIC_LINKING_ONLY  // For the name of one parameter.
#include <zstd.h>

#include <array>
#include <cstring>
#include <numeric>

#include "compression/array_loops.hpp"
#include "compression/codecs/codecs.hpp"

namespace ringlet {
namespace {

using PlaneLength = std::uint32_t;

constexpr std::size_t kRunBytes = 128 << 10;
constexpr std::size_t kLeastPlane = 256;

struct PlaneCoder {
  PlaneCoder() {
    if (!encoder || !decoder) throw std::bad_alloc();
    // Numbers have no repeats worth looking for. This leaves zstd only its Huffman coder.
    ZSTD_CCtx_setParameter(encoder.get(), ZSTD_c_compressionLevel, ZSTD_minCLevel());
    ZSTD_CCtx_setParameter(encoder.get(), ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
    ZSTD_CCtx_setParameter(encoder.get(), ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
  }
  static PlaneCoder& of_this_thread() {
    thread_local PlaneCoder coder;
    return coder;
  }

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> encoder{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::vector<std::byte> planes = std::vector<std::byte>(kRunBytes);
};

/// For comparison, 256 random bytes have about 162 distinct values.
bool looks_random(std::span<const std::byte> plane) {
  std::array<std::uint8_t, 256> seen{};
  const std::size_t stride = plane.size() / kLeastPlane;
  for (std::size_t i = 0; i < kLeastPlane; ++i) seen[std::to_integer<int>(plane[i * stride])] = 1;
  return std::accumulate(seen.begin(), seen.end(), 0) > 140;
}

/// Zero if the result would be no shorter than the items.
std::size_t try_to_pack(std::span<const std::byte> items, std::size_t width, std::byte* packed) {
  PlaneCoder& coder = PlaneCoder::of_this_thread();
  std::size_t end = 0;
  for (std::size_t at = 0; at < items.size(); at += kRunBytes) {
    const std::size_t count = block_at(items, at, kRunBytes).size() / width;
    array_loops().split_planes(&items[at], count, width, coder.planes.data());
    for (std::size_t number = 0; number < width; ++number) {
      const auto plane = std::span(coder.planes).subspan(number * count, count);
      if ((end += sizeof(PlaneLength)) >= items.size()) return 0;
      const std::size_t room = items.size() - end - 1;
      std::size_t length =
          count < kLeastPlane || looks_random(plane)
              ? count
              : ZSTD_compress2(coder.encoder.get(), packed + end, room, plane.data(), count);
      if (ZSTD_isError(length) != 0 || length >= count) {
        if ((length = count) > room) return 0;
        std::memcpy(packed + end, plane.data(), count);
      }
      const auto stored = static_cast<PlaneLength>(length);
      std::memcpy(packed + end - sizeof stored, &stored, sizeof stored);
      end += length;
    }
  }
  return end;
}

}  // namespace

std::size_t pack_planes(std::span<const std::byte> items, std::size_t item_size,
                        std::byte* packed) {
  if (const std::size_t bytes = try_to_pack(items, std::min<std::size_t>(item_size, 8), packed))
    return bytes;
  std::ranges::copy(items, packed);
  return items.size();
}

void unpack_planes(std::span<const std::byte> packed, std::size_t item_size,
                   std::span<std::byte> items) {
  if (packed.size() == items.size()) return void(std::ranges::copy(packed, items.begin()));
  const std::size_t width = std::min<std::size_t>(item_size, 8);
  PlaneCoder& coder = PlaneCoder::of_this_thread();
  const auto take = [&](std::size_t bytes) {
    if (bytes > packed.size()) fail_payload("it is cut short");
    return std::exchange(packed, packed.subspan(bytes)).data();
  };
  for (std::size_t at = 0; at < items.size(); at += kRunBytes) {
    const std::size_t count = block_at(items, at, kRunBytes).size() / width;
    for (std::size_t number = 0; number < width; ++number) {
      std::byte* const plane = &coder.planes[number * count];
      PlaneLength length = 0;
      std::memcpy(&length, take(sizeof length), sizeof length);
      if (length == count) {
        std::memcpy(plane, take(length), count);
      } else if (ZSTD_decompressDCtx(coder.decoder.get(), plane, count, take(length), length) !=
                 count) {
        fail_payload("a plane cannot be decoded");
      }
    }
    array_loops().join_planes(coder.planes.data(), count, width, &items[at]);
  }
  if (!packed.empty()) fail_payload("it is too long");
}

}  // namespace ringlet
