#include "sharding/planner/graph_file.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "base/text.hpp"
#include "sharding/planner/operation_file.hpp"

namespace ringlet::planner {
namespace {

constexpr int kMostPlannedDevices = 4096;
constexpr std::size_t kMostTensors = 50'000;
constexpr std::size_t kMostArguments = 4096;
constexpr std::size_t kMostLayouts = 500'000;  // In all the strategies together.
constexpr std::size_t kMostSharedLayouts = 5'000'000;
constexpr int kMostTimes = 100'000;

int read_count(const Json& number, int most) { return static_cast<int>(number.integer(1, most)); }

Mesh read_mesh(const Json& mesh) {
  mesh.allow({"axes", "shape", "devices"});
  std::vector<std::string> names;
  std::vector<int> shape;
  std::vector<int> ids;
  for (const Json& name : mesh["axes"].items(1, sharding::kMostAxes)) names.push_back(name.text());
  for (const Json& size : mesh["shape"].items(1, sharding::kMostAxes)) {
    shape.push_back(read_count(size, kMostPlannedDevices));
  }
  if (const auto devices = mesh.find("devices")) {
    for (const Json& id : devices->items(1, kMostPlannedDevices)) {
      ids.push_back(static_cast<int>(id.integer(0, kMostPlannedDevices - 1)));
    }
  }
  return blaming(mesh, [&] {
    if (sharding::count_devices(shape, "the shape") > kMostPlannedDevices) {
      reject("it is past the planner's limit of {} devices", kMostPlannedDevices);
    }
    return Mesh(shape, names, ids);
  });
}

Blueprint read_blueprint(const Json& file, const Mesh& mesh) {
  Blueprint blueprint;
  if (const auto profile = file.find("profile")) blueprint.profile = profile->text();
  if (const auto cluster = file.find("cluster")) {
    cluster->allow({"ranks_per_host", "slices", "pod", "topology"});
    if (const auto ranks = cluster->find("ranks_per_host")) {
      blueprint.ranks_per_host = read_count(*ranks, kMostPlannedDevices);
    }
    if (const auto slices = cluster->find("slices")) {
      blueprint.slices = read_count(*slices, kMostPlannedDevices);
    }
    if (const auto pod = cluster->find("pod")) blueprint.pod = pod->text();
    if (const auto topology = cluster->find("topology")) blueprint.topology = topology->text();
  }
  if (blueprint.pod.empty() && blueprint.topology.empty()) {
    blueprint.hosts = std::ranges::max(mesh.device_ids()) / blueprint.ranks_per_host + 1;
  }
  return blueprint;
}

Device read_device(const Json& device) {
  device.allow({"flops", "memory_bandwidth", "memory_bytes"});
  Device result{device["flops"].number(1, 1e30), device["memory_bandwidth"].number(1, 1e30), {}};
  if (const auto bytes = device.find("memory_bytes")) result.memory_bytes = bytes->number(1, 1e30);
  return result;
}

Tensor read_tensor(const std::string& name, const Json& entry, const Mesh& mesh) {
  constexpr std::array<std::string_view, 4> kRoles = {"intermediate", "input", "parameter",
                                                      "output"};
  entry.allow({"shape", "dtype", "role", "spec", "copies", "settled", "until", "like"});
  Tensor tensor{name, {}};
  for (const Json& length : entry["shape"].items(0, sharding::kMostAxes)) {
    tensor.shape.push_back(length.integer(1, sharding::kMostElements));
  }
  blaming(entry["shape"], [&] { return sharding::count_elements(tensor.shape); });
  const std::string type = entry["dtype"].text();
  tensor.type = blaming(entry["dtype"], [&] { return data_type_named(type); });
  if (tensor.type == DataType::byte) entry["dtype"].refuse("bytes cannot be added; use u8");
  if (const auto role = entry.find("role")) {
    const std::string text = role->text();
    tensor.role =
        static_cast<Role>(blaming(*role, [&] { return parse_choice(text, kRoles, "role"); }));
  }
  if (const auto spec = entry.find("spec")) tensor.pin = read_layout(*spec, tensor, mesh);
  if (const auto copies = entry.find("copies")) tensor.copies = copies->integer(0, kMostTimes);
  if (const auto settled = entry.find("settled")) tensor.is_settled = settled->boolean();
  return tensor;
}

class GraphReader {
 public:
  explicit GraphReader(const Json& file) : graph_{read_mesh(file["mesh"])} {
    graph_.blueprint = read_blueprint(file, graph_.mesh);
    graph_.device = read_device(file["device"]);
    if (const auto even = file.find("even")) graph_.splits_evenly = even->boolean();
    const auto entries = file["tensors"].fields(kMostTensors);
    for (const auto& [name, entry] : entries) {
      numbers_[name] = static_cast<int>(graph_.tensors.size());
      graph_.tensors.push_back(read_tensor(name, entry, graph_.mesh));
    }
    for (std::size_t number = 0; number < entries.size(); ++number) {
      const Json& entry = entries[number].second;
      if (const auto until = entry.find("until"))
        graph_.tensors[number].until = tensor_named(*until);
      if (const auto like = entry.find("like")) graph_.tensors[number].like = tensor_named(*like);
    }
    if (const auto ties = file.find("same_layout")) read_ties(*ties);

    for (const bool is_like_another : {false, true}) {
      for (int number = 0; number < std::ssize(entries); ++number) {
        const Tensor& tensor = graph_.tensors[number];
        if ((tensor.role == Role::input || tensor.role == Role::parameter) &&
            tensor.like.has_value() == is_like_another)
          add_holder("source", {}, number, entries[number].second);
      }
    }
    for (const Json& operation : file["ops"].items(1, kMostTensors)) read_operation(operation);
    for (std::size_t number = 0; number < entries.size(); ++number) {
      if (graph_.tensors[number].producer >= 0) continue;
      entries[number].second.refuse("no operation makes it, and it is no input or parameter");
    }
  }

  Graph take() { return std::move(graph_); }

 private:
  int tensor_named(const Json& name) const {
    const auto found = numbers_.find(name.text());
    if (found == numbers_.end()) name.refuse(fmt::format("there is no tensor \"{}\"", name.text()));
    return found->second;
  }

  int made_tensor(const Json& name) const {
    const int number = tensor_named(name);
    if (graph_.tensors[number].producer >= 0) return number;
    name.refuse(fmt::format("\"{}\" is no input or parameter, and no earlier operation makes it",
                            name.text()));
  }

  int new_tensor(const Json& name) const {
    const int number = tensor_named(name);
    if (graph_.tensors[number].producer < 0) return number;
    name.refuse(fmt::format("\"{}\" is an input or a parameter, or is made twice", name.text()));
  }

  void expect_same_shape(const Json& place, int a, int b) const {
    const Tensor& first = graph_.tensors[a];
    const Tensor& second = graph_.tensors[b];
    if (first.shape == second.shape) return;
    place.refuse(fmt::format("\"{}\" is [{}], but \"{}\" is [{}]", first.name,
                             fmt::join(first.shape, ","), second.name,
                             fmt::join(second.shape, ",")));
  }

  /// Reads `same_layout`. A pinned tensor passes its pin to all the tensors that are tied to it.
  void read_ties(const Json& ties) {
    std::multimap<int, int> neighbours;
    for (const Json& group : ties.items(0, kMostTensors)) {
      const std::vector<Json> names = group.items(2, kMostTensors);
      const int first = tensor_named(names.front());
      for (const Json& name : names) {
        const int other = tensor_named(name);
        expect_same_shape(name, first, other);
        tied_.insert(other);
        if (other == first) continue;
        graph_.same_layout.emplace_back(first, other);
        neighbours.insert({{first, other}, {other, first}});
      }
    }
    for (std::vector<int> open(tied_.begin(), tied_.end()); !open.empty();) {
      const auto [begin, end] = neighbours.equal_range(open.back());
      const Tensor& from = graph_.tensors[open.back()];
      open.pop_back();
      for (auto tie = begin; from.pin && tie != end; ++tie) {
        Tensor& to = graph_.tensors[tie->second];
        if (to.pin && to.pin != from.pin) {
          ties.refuse(fmt::format("\"{}\" must be {}, but is tied to \"{}\", which must be {}",
                                  from.name, from.pin->text(), to.name, to.pin->text()));
        }
        if (!std::exchange(to.pin, from.pin)) open.push_back(tie->second);
      }
    }
  }

  /// If `tensor` is `like` another, the operation that makes the other, or the operation `back`
  /// places before it.
  std::optional<int> model_for(int tensor, const Json& place, int back = 0) const {
    const std::optional<int> like = graph_.tensors[tensor].like;
    if (!like) return std::nullopt;
    const Tensor& model = graph_.tensors[*like];
    if (model.producer < back || model.like || model.pin != graph_.tensors[tensor].pin)
      place.refuse(fmt::format(
          "\"like\" needs \"{}\" to be made earlier, with the same pin, and like no other",
          model.name));
    return model.producer - back;
  }

  void take_strategies(Operation& operation, const Json& place) const {
    const Operation& model = graph_.operations[operation.like.value_or(0)];
    const auto is_alike = [&](int a, int b) {
      return graph_.tensors[a].shape == graph_.tensors[b].shape &&
             graph_.tensors[a].type == graph_.tensors[b].type;
    };
    if (model.kind != operation.kind || model.like || !is_alike(model.output, operation.output) ||
        !std::ranges::equal(model.arguments, operation.arguments, is_alike, &Argument::tensor,
                            &Argument::tensor)) {
      place.refuse(fmt::format("it is not made like \"{}\": the kinds, shapes or types differ",
                               graph_.tensors[model.output].name));
    }
    operation.strategies = model.strategies;
  }

  void add(Operation operation, const Json& place) {
    if (operation.like) take_strategies(operation, place);
    (operation.like ? shared_layouts_ : layouts_) +=
        operation.strategies.size() * (operation.arguments.size() + 1);
    if (layouts_ > kMostLayouts || shared_layouts_ > kMostSharedLayouts) {
      place.refuse(
          fmt::format("the strategies are past the limit of {} layouts; use \"repeat\" "
                      "for layers, or fewer mesh axes",
                      kMostLayouts));
    }
    operation.repeat = repeat_;
    graph_.tensors[operation.output].producer = static_cast<int>(graph_.operations.size());
    graph_.operations.push_back(std::move(operation));
  }

  /// An operation that computes nothing, and has its arguments in its output's layout.
  void add_holder(const char* kind, std::vector<Argument> arguments, int output,
                  const Json& place) {
    const Tensor& tensor = graph_.tensors[output];
    const std::optional<int> like = model_for(output, place);
    std::vector<Strategy> strategies;
    if (tensor.pin) {
      strategies.push_back({std::vector(arguments.size(), *tensor.pin), *tensor.pin});
    } else if (!like) {
      const Operands operands(arguments.size() + 1, &tensor);
      strategies = blaming(place, [&] {
        return strategies_for(identity_equation(tensor.shape, operands.size()), operands, graph_);
      });
    }
    add({kind, std::move(arguments), output, std::move(strategies), {}, 1, like}, place);
  }

  void read_operation(const Json& entry) {
    constexpr std::array<std::string_view, 5> kKinds = {"einsum", "map", "reshape", "custom",
                                                        "repeat"};
    const std::string given = entry["kind"].text();
    const std::string kind(
        kKinds[blaming(entry["kind"], [&] { return parse_choice(given, kKinds, "kind"); })]);
    if (kind == "repeat") return read_repeat(entry);

    const int rounds = repeat_ ? graph_.repeats[*repeat_].times : 1;
    const auto count_in = [&](const Json& number) { return read_count(number, INT_MAX / rounds); };
    const int times = entry.find("times") ? count_in(entry["times"]) : 1;
    Operation operation{kind, {}, new_tensor(entry["output"]), {}, {}, times};
    Operands operands;
    for (const Json& name : entry["inputs"].items(kind == "map" ? 0 : 1, kMostArguments)) {
      operation.arguments.push_back({made_tensor(name), rounds * times});
      operands.push_back(&graph_.tensors[operation.arguments.back().tensor]);
    }
    if (const auto fetches = entry.find("fetches")) {
      for (std::size_t i = 0; const Json& count : fetches->items(operands.size(), operands.size()))
        operation.arguments[i++].times = rounds * count_in(count);
    }
    const int output = operation.output;
    const Tensor tensor = graph_.tensors[output];
    operands.push_back(&tensor);
    const bool settles =
        tensor.pin || tensor.is_settled || tensor.role == Role::output || tied_.contains(output);
    operation.like = model_for(output, entry, settles ? 1 : 0);
    if (!operation.like) operation.strategies = read_strategies(entry, kind, operands, graph_);
    if (const auto equation = entry.find("equation")) {
      const int model = graph_.tensors[output].like.value_or(output);
      if (equations_.try_emplace(model, equation->text()).first->second != equation->text())
        equation->refuse(fmt::format("it is not that of \"{}\"", graph_.tensors[model].name));
    }
    if (!settles) return add(std::move(operation), entry);

    const int result = operation.output = static_cast<int>(graph_.tensors.size());
    graph_.tensors.push_back({tensor.name, tensor.shape, tensor.type});
    graph_.tensors.back().unsettled = true;
    add(std::move(operation), entry);
    add_holder("settle", {{result, rounds * times}}, output, entry);
  }

  void read_repeat(const Json& entry) {
    entry.allow({"kind", "times", "carry", "ops"});
    if (repeat_) entry.refuse("a repeat cannot hold another");
    const int times = read_count(entry["times"], kMostTimes);
    const int first = static_cast<int>(graph_.operations.size());
    repeat_ = static_cast<int>(graph_.repeats.size());
    graph_.repeats.push_back({first, first, times});

    std::vector<Json> carries;
    if (const auto list = entry.find("carry")) carries = list->items(0, kMostTensors);
    for (const Json& carry : carries) {
      carry.allow({"name", "first", "next"});
      const int carried = new_tensor(carry["name"]);
      const int start = made_tensor(carry["first"]);
      const int next = tensor_named(carry["next"]);
      for (const int other : {start, next}) expect_same_shape(carry, carried, other);
      add_holder("carry", {{start, 1}, {next, times - 1}}, carried, carry);
    }
    for (const Json& operation : entry["ops"].items(1, kMostTensors)) read_operation(operation);
    const auto made_here = [&](const Json& name) {
      return graph_.tensors[tensor_named(name)].producer >= first;
    };
    for (const Json& carry : carries) {
      if (made_here(carry["first"])) carry["first"].refuse("it must be made before the repeat");
      if (!made_here(carry["next"])) carry["next"].refuse("it must be made in the repeat");
    }
    graph_.repeats.back().last = static_cast<int>(graph_.operations.size()) - 1;
    repeat_.reset();
  }

  Graph graph_;
  std::map<std::string, int> numbers_;
  std::set<int> tied_;
  std::map<int, std::string> equations_;  ///< By the tensor that each makes.
  std::optional<int> repeat_;             ///< The repeat that is being read.
  std::size_t layouts_ = 0;
  std::size_t shared_layouts_ = 0;
};

}  // namespace

Graph read_graph(const Json& file) {
  file.version(1);
  file.allow(
      {"version", "mesh", "cluster", "profile", "device", "tensors", "ops", "same_layout", "even"});
  return GraphReader(file).take();
}

}  // namespace ringlet::planner
