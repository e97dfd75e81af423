// What the doctor's tests share.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/metrics/scrape.hpp"

namespace ringlet::test {

using nlohmann::json;

inline json ask_doctor(const std::string& arguments = "", int host = 0) {
  const Outcome outcome = shell("testnet on host" + std::to_string(host) + " " + kRinglet +
                                "doctor --json " + arguments);
  json verdict = json::parse(outcome.output, nullptr, false);
  EXPECT_TRUE(verdict.is_object()) << outcome.output;
  if (!verdict.is_object()) return json::object({{"findings", json::array()}});
  EXPECT_EQ(outcome.status == 0, verdict["healthy"]);
  return verdict;
}

/// There is one finding, of this kind, and it blames just these ranks or hosts.
inline AssertionResult finds(const json& verdict, const std::string& kind, const json& blamed) {
  json wanted = {
      {"hung_ranks", json::array()}, {"slow_ranks", json::array()}, {"slow_links", json::array()}};
  if (kind != "mismatch") wanted[kind.starts_with("slow") ? kind + "s" : "hung_ranks"] = blamed;
  bool is_right = verdict["findings"].size() == 1 && verdict["findings"][0]["kind"] == kind;
  for (const auto& [field, value] : wanted.items()) is_right = is_right && verdict[field] == value;
  return AssertionResult(is_right)
         << "wanted " << kind << " " << blamed << ", got " << verdict.dump(1);
}

/// Rows of two ranks and columns of four, as tensor and data parallelism have.
struct Grid {
  explicit Grid(Communicator all)
      : world(std::move(all)),
        row(world.split(world.rank() / 2)),
        column(world.split(world.rank() % 2)) {}

  void step(std::size_t floats = 1000) {
    data.resize(floats);
    for (Communicator* part : {&row, &column, &world})
      part->run(allreduce(data.data(), data.data(), floats, DataType::f32));
  }

  Communicator world, row, column;
  std::vector<float> data = {};
};

inline JobShape eight_ranks(Environment environment = {}) {
  return {8, std::move(environment), {0, 0, 1, 1, 2, 2, 3, 3}};
}

}  // namespace ringlet::test
