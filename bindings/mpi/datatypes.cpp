#include "bindings/mpi/datatypes.hpp"

#include <array>
#include <bit>
#include <climits>
#include <mutex>

namespace ringlet::mpi {
namespace {

/// The standard's groups of types, as bits.
enum Family : std::uint8_t { integer = 1, real = 2, complex = 4, logical = 8, raw = 16, text = 32 };

struct Predefined {
  MPI_Datatype handle;
  DataType type;
  Family family;
};

template <class T>
Predefined integer_type(MPI_Datatype handle) {
  using enum DataType;
  constexpr DataType kTypes[][2] = {{u8, i8}, {u16, i16}, {u32, i32}, {u64, i64}};
  return {handle, kTypes[std::countr_zero(sizeof(T))][std::is_signed_v<T>], integer};
}

// The commonest come first.
const Predefined kPredefined[] = {
    {MPI_FLOAT, DataType::f32, real},
    {MPI_DOUBLE, DataType::f64, real},
    integer_type<int>(MPI_INT),
    {MPI_BYTE, DataType::byte, raw},
    {MPI_CHAR, DataType::byte, text},
    integer_type<long>(MPI_LONG),
    integer_type<long long>(MPI_LONG_LONG),
    integer_type<unsigned>(MPI_UNSIGNED),
    integer_type<unsigned long>(MPI_UNSIGNED_LONG),
    integer_type<unsigned long long>(MPI_UNSIGNED_LONG_LONG),
    integer_type<short>(MPI_SHORT),
    integer_type<unsigned short>(MPI_UNSIGNED_SHORT),
    integer_type<signed char>(MPI_SIGNED_CHAR),
    integer_type<unsigned char>(MPI_UNSIGNED_CHAR),
    integer_type<std::int8_t>(MPI_INT8_T),
    integer_type<std::int16_t>(MPI_INT16_T),
    integer_type<std::int32_t>(MPI_INT32_T),
    integer_type<std::int64_t>(MPI_INT64_T),
    integer_type<std::uint8_t>(MPI_UINT8_T),
    integer_type<std::uint16_t>(MPI_UINT16_T),
    integer_type<std::uint32_t>(MPI_UINT32_T),
    integer_type<std::uint64_t>(MPI_UINT64_T),
    {MPI_C_BOOL, DataType::boolean, logical},
    {MPI_CXX_BOOL, DataType::boolean, logical},
    {MPI_C_FLOAT_COMPLEX, DataType::c64, complex},
    {MPI_C_DOUBLE_COMPLEX, DataType::c128, complex},
    {MPI_CXX_FLOAT_COMPLEX, DataType::c64, complex},
    {MPI_CXX_DOUBLE_COMPLEX, DataType::c128, complex},
};

const struct {
  MPI_Op handle;
  Op op;
  int families;
} kOperators[] = {
    {MPI_SUM, Op::sum, integer | real | complex},
    {MPI_MAX, Op::max, integer | real},
    {MPI_MIN, Op::min, integer | real},
    {MPI_PROD, Op::product, integer | real | complex},
    {MPI_LAND, Op::logical_and, integer | logical},
    {MPI_LOR, Op::logical_or, integer | logical},
    {MPI_LXOR, Op::logical_xor, integer | logical},
    {MPI_BAND, Op::bit_and, integer | raw},
    {MPI_BOR, Op::bit_or, integer | raw},
    {MPI_BXOR, Op::bit_xor, integer | raw},
};

const Predefined* find_common(MPI_Datatype type) {
  for (const Predefined& known : kPredefined) {
    if (known.handle == type) return type != MPI_DATATYPE_NULL ? &known : nullptr;
  }
  return nullptr;
}

// MPI 4 describes a type that was made with large counts only through the `_c` functions.
int combiner_of(MPI_Datatype type) {
  int combiner = MPI_UNDEFINED;
#if MPI_VERSION >= 4
  MPI_Count ignored = 0;
  PMPI_Type_get_envelope_c(type, &ignored, &ignored, &ignored, &ignored, &combiner);
#else
  int ignored = 0;
  PMPI_Type_get_envelope(type, &ignored, &ignored, &ignored, &combiner);
#endif
  return combiner;
}

/// Fortran's types have the sizes that its compiler gave them, and the 16-bit floats have other
/// handles in each MPI and version. So those are known by their names and sizes.
std::optional<Predefined> find_by_name(MPI_Datatype type) {
  using enum DataType;
  static constexpr struct {
    std::string_view start;
    Family family;
    std::array<DataType, 4> types;
  } kNames[] = {
      {"MPI_REAL", real, {f16, f32, f64}},
      {"MPI_DOUBLE_PRECISION", real, {f32, f64}},
      {"MPI_INTEGER", integer, {i8, i16, i32, i64}},
      {"MPI_COMPLEX", complex, {c64, c128}},
      {"MPI_DOUBLE_COMPLEX", complex, {c128}},
      {"MPIX_C_FLOAT16", real, {f16}},
      {"MPIX_SHORT_FLOAT", real, {f16}},
      {"MPIX_BFLOAT16", real, {bf16}},
      {"MPIX_C_BF16", real, {bf16}},
  };
  if (type == MPI_DATATYPE_NULL || combiner_of(type) != MPI_COMBINER_NAMED) return std::nullopt;
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  int size = 0;
  PMPI_Type_get_name(type, name.data(), &length);
  PMPI_Type_size(type, &size);
  for (const auto& [start, family, types] : kNames) {
    for (const DataType known : types) {
      if (known != byte && static_cast<int>(size_of(known)) == size &&
          std::string_view(name.data()).starts_with(start)) {
        return {{type, known, family}};
      }
    }
  }
  return std::nullopt;
}

[[gnu::noinline]] const Predefined* find_uncommon(MPI_Datatype type) {
  thread_local std::optional<Predefined> last;
  if (!last || last->handle != type) last = find_by_name(type);
  return last ? &*last : nullptr;
}

/// What a contiguous type or a duplicate was made from. Free it, unless it is predefined.
MPI_Datatype part_of(MPI_Datatype type) {
  int count = 0;
  MPI_Aint no_address = 0;
  MPI_Datatype part = MPI_DATATYPE_NULL;
#if MPI_VERSION >= 4
  MPI_Count large_count = 0;
  PMPI_Type_get_contents_c(type, 1, 0, 1, 1, &count, &no_address, &large_count, &part);
#else
  PMPI_Type_get_contents(type, 1, 0, 1, &count, &no_address, &part);
#endif
  return part;
}

bool is_predefined(int combiner) {
  return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
         combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

// A type with no gaps may still list its parts out of order, so only plain constructions count.
bool is_in_order(MPI_Datatype type) {
  const int combiner = combiner_of(type);
  if (combiner != MPI_COMBINER_CONTIGUOUS && combiner != MPI_COMBINER_DUP)
    return is_predefined(combiner);
  MPI_Datatype part = part_of(type);
  const bool dense = info_of(part).dense;
  if (!is_predefined(combiner_of(part))) PMPI_Type_free(&part);
  return dense;
}

// Unlike a dup, this is no collective on MPI_COMM_SELF, and copies none of its attributes.
MPI_Comm private_self() {
  constexpr int kUnlikelyTag = 32000;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  PMPI_Comm_group(MPI_COMM_SELF, &group);
  PMPI_Comm_create_group(MPI_COMM_SELF, group, kUnlikelyTag, &comm);
  PMPI_Group_free(&group);
  return comm;
}

/// Packs or unpacks by a message to this process itself. Unlike MPI_Pack, that reaches device
/// memory and is not limited to INT_MAX bytes.
void convert_by_message(const void* from, void* to, std::size_t count, MPI_Datatype type,
                        bool packing) {
  constexpr std::size_t kChunk = std::size_t{1} << 30;
  const std::size_t bytes = count * info_of(type).size;
  std::array<MPI_Datatype, 2> parts = {MPI_DATATYPE_NULL, MPI_PACKED};
  PMPI_Type_contiguous(kChunk, MPI_PACKED, parts.data());
  const std::array lengths = {static_cast<int>(bytes / kChunk), static_cast<int>(bytes % kChunk)};
  const std::array<MPI_Aint, 2> offsets = {0, static_cast<MPI_Aint>(bytes - bytes % kChunk)};
  MPI_Datatype packed = MPI_DATATYPE_NULL;
  PMPI_Type_create_struct(2, lengths.data(), offsets.data(), parts.data(), &packed);
  PMPI_Type_commit(&packed);
  static const auto self = private_self();
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const int elements = static_cast<int>(count);
  PMPI_Sendrecv(from, packing ? elements : 1, packing ? type : packed, 0, 0, to,
                packing ? 1 : elements, packing ? packed : type, 0, 0, self, MPI_STATUS_IGNORE);

  PMPI_Type_free(&packed);
  PMPI_Type_free(parts.data());
}

}  // namespace

std::optional<Reduction> reduction_for(MPI_Datatype type, MPI_Op op) {
  const Predefined* known = find_common(type);
  if (known == nullptr && (known = find_uncommon(type)) == nullptr) return std::nullopt;
  for (const auto& entry : kOperators) {
    if (entry.handle == op && (entry.families & known->family) != 0)
      return Reduction{known->type, entry.op};
  }
  return std::nullopt;
}

std::size_t predefined_size(MPI_Datatype type) {
  const Predefined* known = find_common(type);
  return known != nullptr ? size_of(known->type) : 0;
}

TypeInfo info_of(MPI_Datatype type) {
  if (const std::size_t size = predefined_size(type))
    return {size, static_cast<MPI_Aint>(size), true};
  MPI_Count size = 0;
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  PMPI_Type_size_x(type, &size);
  PMPI_Type_get_extent(type, &lower, &extent);
  return {static_cast<std::size_t>(size), extent,
          size == extent && lower == 0 && is_in_order(type)};
}

void convert(Direction direction, const Elements& elements, std::byte* data, bool is_on_device) {
  if (elements.count == 0) return;
  const bool packs = direction == Direction::pack;
  const TypeInfo info = info_of(elements.type);
  const std::size_t most = std::max<std::size_t>(INT_MAX / info.size, 1);
  for (std::size_t done = 0; done < elements.count; done += most) {
    const int count = static_cast<int>(std::min(most, elements.count - done));
    void* const place = reinterpret_cast<void*>(elements.address + done * info.extent);
    void* const packed = data + done * info.size;
    if (is_on_device || info.size > INT_MAX) {
      convert_by_message(packs ? place : packed, packs ? packed : place, count, elements.type,
                         packs);
      continue;
    }
    const int bytes = static_cast<int>(count * info.size);
    int at = 0;
    if ((packs ? PMPI_Pack(place, count, elements.type, packed, bytes, &at, MPI_COMM_SELF)
               : PMPI_Unpack(packed, bytes, &at, place, count, elements.type, MPI_COMM_SELF)) !=
        MPI_SUCCESS) {
      throw Error(ErrorCode::invalid_argument, "MPI could not pack or unpack a datatype");
    }
  }
}

}  // namespace ringlet::mpi
