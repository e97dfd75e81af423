// What all ranks must share about a call, and the record that each keeps of its calls.
#pragma once

#include <ringlet/call.hpp>

#include <array>
#include <string>

#include "base/hash.hpp"

namespace ringlet {

/// Data movement counts bytes, not elements, unless it has a codec. Lengths that only two ranks
/// share are left out, and are checked message by message.
struct Signature {
  Collective collective = Collective::barrier;
  DataType type = DataType::byte;
  Op op = Op::bit_or;
  std::uint8_t algorithm = 0;  ///< The requested algorithm's number_of, or 0 if there is none.
  std::int32_t root = 0;
  std::uint64_t count = 0;
  std::uint64_t scale_bits = 0;
  std::uint64_t list = 0;  ///< A digest of the counts or destinations.
  /// A digest of the codec's text, the seed, and whether there is error feedback. Zero for a call
  /// with neither codec nor feedback.
  std::uint64_t codec = 0;
  std::array<char, 16> codec_text = {};  ///< The start of the codec's text, for error messages.

  bool operator==(const Signature&) const = default;
  std::uint64_t digest() const;
};

/// An allreduce has no root, so these in its place mark `agree` and the scans.
inline constexpr int kVoteRoot = -0x766f7465;
inline constexpr int kScanRoot = kVoteRoot + 1;
inline constexpr int kExclusiveScanRoot = kVoteRoot + 2;

inline std::string_view name_of_call(const Signature& signature) {
  switch (signature.root) {
    case kVoteRoot: return "agree";
    case kScanRoot: return "scan";
    case kExclusiveScanRoot: return "exclusive_scan";
    default: return name_of(signature.collective);
  }
}

/// What a rank passed, such as "99998 x f32", with all else that differs from `other`.
std::string describe(const Signature& signature, const Signature& other);

struct Record {
  std::uint64_t number = 0;   ///< Calls count from 1.
  std::uint64_t history = 0;  ///< A digest of this call and all before it. Its messages carry it.
  Signature signature;
};

/// A communicator's recent collectives.
class Journal {
 public:
  const Record& latest() const { return records_[count_ % kKept]; }
  /// Null if that call has not begun, or is forgotten.
  const Record* find(std::uint64_t number) const {
    const Record& record = records_[number % kKept];
    return record.number == number ? &record : nullptr;
  }
  const Record& begin(const Signature& signature, std::uint64_t digest) {
    const std::uint64_t history = mix(latest().history, digest);
    ++count_;
    return records_[count_ % kKept] = {count_, history, signature};
  }
  void finish() { finished_ = count_; }
  std::uint64_t finished() const { return finished_; }

 private:
  static constexpr std::uint64_t kKept = 128;
  std::uint64_t count_ = 0;
  std::uint64_t finished_ = 0;
  Record records_[kKept];
};

}  // namespace ringlet
