// The names of the public enumerations, in their order.
#include <ringlet/ringlet.hpp>

#include "base/text.hpp"

namespace ringlet {
namespace {

constexpr std::string_view kTypeNames[] = {"byte", "bool", "i8",  "u8",  "i16", "u16",
                                           "i32",  "u32",  "i64", "u64", "f16", "bf16",
                                           "f32",  "f64",  "c64", "c128"};
constexpr std::string_view kOpNames[] = {"sum",         "product",    "min",         "max",
                                         "avg",         "scaled_sum", "logical_and", "logical_or",
                                         "logical_xor", "bit_and",    "bit_or",      "bit_xor"};
constexpr std::string_view kCollectiveNames[] = {
    "barrier",      "allreduce",      "reduce",           "broadcast",  "all_gather",
    "all_gather_v", "reduce_scatter", "reduce_scatter_v", "all_to_all", "all_to_all_v",
    "gather",       "gather_v",       "scatter",          "scatter_v",  "permute",
    "send",         "receive"};

template <class Enum>
std::string_view name_in(std::span<const std::string_view> names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

}  // namespace

std::string_view name_of(DataType type) { return name_in(kTypeNames, type); }
std::string_view name_of(Op op) { return name_in(kOpNames, op); }
std::string_view name_of(Collective collective) { return name_in(kCollectiveNames, collective); }

DataType data_type_named(std::string_view name) {
  return static_cast<DataType>(parse_choice(name, kTypeNames, "type"));
}
Op op_named(std::string_view name) {
  return static_cast<Op>(parse_choice(name, kOpNames, "operator"));
}
Collective collective_named(std::string_view name) {
  return static_cast<Collective>(parse_choice(name, kCollectiveNames, "collective"));
}

std::string_view version() { return RINGLET_VERSION; }

}  // namespace ringlet
