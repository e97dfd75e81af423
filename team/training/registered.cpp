#include "team/training/registered.hpp"

#include "base/log.hpp"
#include "base/wire.hpp"

namespace ringlet::team {
namespace {

constexpr std::uint64_t kNoMoreParts = UINT64_MAX;

struct Header {
  std::uint32_t version = 1;
  std::uint8_t is_in_step = 0;
  std::string error = {};
  static void fields(auto& self, auto& visit) { visit(self.version, self.is_in_step, self.error); }
};

template <class T>
T take(std::string_view& rest) {
  T value = unpack<T>(rest);
  rest.remove_prefix(pack(value).size());
  return value;
}

}  // namespace

std::shared_ptr<const Capture> Registered::capture(std::uint64_t turn, bool is_in_step,
                                                   bool brief) const {
  auto capture = std::make_shared<Capture>();
  Header header{.is_in_step = is_in_step};
  capture->bytes.append(pack(header));
  const Team::Put put = [&](std::string_view part) {
    capture->bytes.append(pack(std::uint64_t{part.size()}));
    capture->bytes.append(part);
  };
  for (const auto& [name, entry] : entries_) {
    try {
      capture->bytes.append(pack(name));
      entry.first(put, brief);
      capture->bytes.append(pack(kNoMoreParts));
    } catch (const Error& error) {
      header.error = fmt::format("the state \"{}\" could not be saved: {}", name, error.what());
      log(LogLevel::warning, "{}", header.error);
      capture = std::make_shared<Capture>();
      capture->bytes.append(pack(header));
      break;
    }
  }
  capture->turn = turn;
  return capture;
}

void Registered::load(std::string_view capture, Occasion occasion) const {
  const bool brief = occasion == Occasion::brief;
  const auto header = take<Header>(capture);
  if (header.version != Header().version)
    fail(ErrorCode::mismatch, "the registered state's format is version {}, and we read 1",
         header.version);
  if (!header.error.empty() && !brief)
    fail(ErrorCode::aborted, "on the member that it came from, {}", header.error);
  std::map<std::string, std::vector<std::string_view>> parts;
  while (!capture.empty()) {
    std::vector<std::string_view>& own = parts[take<std::string>(capture)];
    for (std::uint64_t size = 0; (size = take<std::uint64_t>(capture)) != kNoMoreParts;)
      capture.remove_prefix(own.emplace_back(capture.substr(0, size)).size());
  }
  for (const auto& [name, entry] : entries_) {
    if (!parts.contains(name) && header.is_in_step && !brief)
      fail(ErrorCode::mismatch,
           "the state \"{}\" is registered here, but the team has none of that name", name);
  }
  for (const auto& [name, own] : parts) {
    if (!entries_.contains(name) && occasion == Occasion::in_step)
      fail(ErrorCode::mismatch,
           "the team has the state \"{}\", but this member has not registered it", name);
  }
  for (const auto& [name, entry] : entries_) {
    if (parts.contains(name)) entry.second(parts[name], brief);
  }
}

bool Registered::has_failed(std::string_view capture) {
  return !unpack<Header>(capture).error.empty();
}

bool Registered::is_of_step(std::string_view capture) {
  return unpack<Header>(capture).is_in_step != 0;
}

}  // namespace ringlet::team
