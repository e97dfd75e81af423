#include <fmt/format.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "base/settings.hpp"

namespace ringlet {
namespace {

TEST(Docs, ListEverySettingAsItIsDeclared) {
  std::string table;
  for (const Setting& setting : all_settings()) {
    table += fmt::format("| `{}` | {} | {} | {} |\n", setting.name, setting.fallback,
                         setting.shared_value != nullptr ? "yes" : "", setting.meaning);
  }
  std::ostringstream page;
  page << std::ifstream(RINGLET_SOURCE "/docs/settings.md").rdbuf();
  EXPECT_NE(page.str().find("|\n" + table + "\n"), std::string::npos) << "The rows should be:\n"
                                                                      << table;
}

}  // namespace
}  // namespace ringlet
