#include "perf/options.hpp"

#include <CLI/CLI.hpp>
#include <ringlet/codec.hpp>
#include <ringlet/ringlet.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

namespace perf {
namespace {

using namespace ringlet;

struct Words {
  std::string collectives = "allreduce";
  std::string types = "f32";
  std::string ops = "sum";
  std::string algorithms{kAutomatic};
  std::string sizes;
  std::string min = "8";
  std::string max = "128M";
  double factor = 4;
  int root = 0;
  bool in_place = false;
  bool shared = false;
  std::string mode{kModes[0]};
  std::string turn = "20ms";
};

std::vector<std::string_view> items(std::string_view list) {
  std::vector<std::string_view> pieces = split(list, ',');
  if (pieces.empty()) fail(ErrorCode::invalid_argument, "a list is empty");
  return pieces;
}

template <class Enum>
std::vector<Enum> parse_list(std::string_view list, Enum (*named)(std::string_view), Enum last) {
  std::vector<Enum> values;
  if (list == "all") {
    for (int i = 0; i <= static_cast<int>(last); ++i) values.push_back(static_cast<Enum>(i));
  } else {
    for (const std::string_view name : items(list)) values.push_back(named(name));
  }
  return values;
}

std::vector<std::string_view> algorithms_of(std::span<const Collective> collectives) {
  std::vector<std::string_view> names = {kAutomatic};
  for (const Collective collective : collectives) {
    for (const std::string_view name : algorithms(collective)) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

std::vector<Sweep> parse_sweeps(const Words& words) {
  // One sweep covers send and receive, so "all" stops at send.
  const auto collectives = parse_list(words.collectives, collective_named, Collective::send);
  const auto types = parse_list(words.types, data_type_named, DataType::c128);
  const auto ops = parse_list(words.ops, op_named, Op::bit_xor);
  const auto known = algorithms_of(collectives);
  auto wanted = words.algorithms == "all" ? known : items(words.algorithms);
  for (std::string_view& name : wanted) name = known[parse_choice(name, known, "algorithm")];

  std::vector<Sweep> sweeps;
  for (const Collective collective : collectives) {
    const auto offered = algorithms_of({&collective, 1});
    std::vector<std::string> names;
    for (const std::string_view name : wanted) {
      if (std::ranges::count(offered, name) > 0) names.emplace_back(name);
    }
    if (names.empty()) continue;
    const bool in_place = words.in_place && !is_tagged(collective);
    for (const DataType type : types) {
      for (const Op op : reduces(collective) ? ops : std::vector{Op::sum}) {
        sweeps.push_back({{collective, type, op, words.root, in_place, words.shared}, names});
      }
      if (collective == Collective::barrier) break;
    }
  }
  return sweeps;
}

std::vector<std::size_t> parse_sizes(const Words& words, bool listed) {
  std::vector<std::size_t> sizes;
  if (listed) {
    for (const std::string_view size : items(words.sizes)) sizes.push_back(parse_bytes(size));
    return sizes;
  }
  const auto min = static_cast<double>(parse_bytes(words.min));
  const auto max = static_cast<double>(parse_bytes(words.max));
  if (min > max) fail(ErrorCode::invalid_argument, "--min is above --max");
  if (!(words.factor > 1)) fail(ErrorCode::invalid_argument, "--factor must be above 1");
  for (double size = min; size <= max;) {
    sizes.push_back(static_cast<std::size_t>(size));
    size = std::max(size + 1, std::round(size * words.factor));
  }
  return sizes;
}

}  // namespace

std::variant<Options, int> parse_options(int argc, char** argv) {
  Options options;
  Words words;
  CLI::App app("Times and checks collectives. Start it under mpirun.", "ringlet-perf");
  app.footer(
      "A LIST is names with commas between them, or 'all'. A size is that of the larger buffer, "
      "as\n"
      "in nccl-tests; k, M and G are powers of 1024. send, receive and permute pass data to the "
      "next\n"
      "rank. Exit status: 1 for a wrong result or a failure, 2 for a bad command line.");
  app.set_version_flag("--version", std::string(version()));
  app.option_defaults()->always_capture_default();
  app.add_option("-c,--collective", words.collectives, "Such as all_gather_v")->type_name("LIST");
  app.add_option("-t,--type", words.types, "Such as bf16 or i64")->type_name("LIST");
  app.add_option("-o,--op", words.ops, "Such as max or avg")->type_name("LIST");
  app.add_option("-a,--algorithm", words.algorithms, "They take turns")->type_name("LIST");
  app.add_option("--codec", options.codecs, "Such as int8; repeat it for more, which take turns")
      ->type_name("TEXT");
  auto* min = app.add_option("--min", words.min, "The first size")->type_name("SIZE");
  auto* max = app.add_option("--max", words.max, "The largest size")->type_name("SIZE");
  auto* factor = app.add_option("--factor", words.factor, "From one size to the next");
  auto* sizes = app.add_option("--sizes", words.sizes, "Just these, such as 8,3k,12M");
  sizes->type_name("SIZES")->excludes(min, max, factor);
  app.add_option("--root", words.root, "For the collectives that have one");
  app.add_flag("--in-place", words.in_place, "One buffer, except for send and receive");
  app.add_flag("--shared", words.shared, "Buffers from ringlet::allocate");
  app.add_option("--mode", words.mode, "blocking, nonblocking or persistent")->type_name("MODE");
  app.add_option("--rounds", options.method.rounds, "The best counts")->check(CLI::Range(1, 1000));
  app.add_option("--turn", words.turn, "Each contender's share of a round")->type_name("TIME");
  app.add_flag("--vs-mpi", options.vs_mpi, "Also time MPI's blocking call, by turns");
  app.add_flag("--json", options.json, "Print JSON instead of tables");
  try {
    app.parse(argc, argv);
    options.sweeps = parse_sweeps(words);
    for (const std::string& codec : options.codecs) {
      codec_named(codec);
      for (Sweep& sweep : options.sweeps) sweep.what.lossy |= codec != "none";
    }
    options.sizes = parse_sizes(words, sizes->count() > 0);
    options.mode = static_cast<Mode>(parse_choice(words.mode, kModes, "mode"));
    options.method.turn_seconds = std::chrono::duration<double>(parse_duration(words.turn)).count();
    return options;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const Error& error) {
    fmt::print(stderr, "ringlet-perf: {}\n", error.what());
    return 2;
  }
}

}  // namespace perf
