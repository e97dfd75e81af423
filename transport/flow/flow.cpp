#include "transport/flow/flow.hpp"

#include <cstring>

namespace ringlet {

Channel& Flow::channel(std::uint64_t key) {
  in_touch = true;
  Channel& channel = channels_.try_emplace(key, *this, key).first->second;
  channel.traffic_ = &office_.meters.of(key)[is_neighbour ? 1 : 0];
  return channel;
}

void Flow::close_channels(std::uint64_t id) {
  for (std::uint64_t lane = 0; lane < kChannelsPerPeer && !channels_.empty(); ++lane) {
    if (auto closed = channels_.extract(id + lane)) {
      for (Message& message : closed.mapped().inbox_) link_->give_back(message);
    }
  }
}

void Flow::notify(std::uint64_t id, std::string_view notice) {
  for (; notice.size() > kInlineBytes; notice.remove_prefix(kInlineBytes)) {
    send_short({.channel = id, .kind = Kind::notice_part}, notice.substr(0, kInlineBytes));
  }
  send_short({.channel = id, .kind = Kind::notice}, notice);
}

bool Flow::send_tagged(std::uint64_t id, std::uint64_t tag, const std::byte* data,
                       std::size_t bytes) {
  const Header header{.channel = id,
                      .label = tag,
                      .length = static_cast<std::uint32_t>(bytes),
                      .kind = Kind::tagged};
  return backlog_.empty() && try_send(header, data);
}

bool Flow::serve() {
  const std::uint64_t heard_before = heard;
  sort_until(nullptr);
  send_answers();
  const bool sent = send_backlog();
  const bool freed = link_->wants_memory_back() && copy_out();
  return sent || freed || heard != heard_before;
}

void Flow::sort(Arrival arrival) {
  constexpr std::size_t kLongestNotice = std::size_t{1} << 20;
  const Header header = *arrival.header;
  const std::string_view bytes(reinterpret_cast<const char*>(arrival.data), header.length);
  ++heard;
  in_touch = true;
  switch (header.kind) {
    case Kind::data:
    case Kind::loan:
      if (channels_.contains(header.channel) ||
          !office_.has_ended(communicator_of(header.channel))) {
        Channel& addressee = channel(header.channel);
        addressee.inbox_.push_back(link_->take());  // If this throws, the message comes again.
        addressee.spent_ -= header.credits;
        return;
      }
      break;
    case Kind::credit:
      if (const auto found = channels_.find(header.channel); found != channels_.end()) {
        found->second.spent_ -= header.credits;
        found->second.loans_ -= header.label;
      }
      break;
    case Kind::tagged:
      office_.posts.push_back({this, header, std::string(bytes)});
      if (link_->is_evicted()) office_.posts.pop_back();
      break;
    case Kind::ping: ping_to_answer_ = header.label; break;
    case Kind::pong: pings_answered_ = header.label; break;
    case Kind::expulsion: note_expulsion(); break;
    case Kind::notice_part:
      if (notice_.size() < kLongestNotice) notice_ += bytes;
      break;
    case Kind::notice:
      office_.posts.push_back({this, header, std::exchange(notice_, {}).append(bytes)});
      break;
  }
  link_->pop();
}

void Flow::send_short(Header header, std::string_view bytes) {
  header.length = static_cast<std::uint32_t>(bytes.size());
  if (!backlog_.empty() || !try_send_short(header, bytes)) backlog_.emplace_back(header, bytes);
}

// A call that has run out of memory tells the other ranks before it gives any back.
bool Flow::try_send_short(Header header, std::string_view bytes) try {
  return try_send(header, bytes.data());
} catch (const OutOfMemory&) {
  return false;
}

bool Flow::try_send(Header header, const void* data) {
  std::byte* room = link_->reserve(header.length);
  if (room == nullptr) return false;
  if (header.length > 0) std::memcpy(room, data, header.length);
  link_->commit(header);
  in_touch = true;
  return true;
}

bool Flow::send_backlog() {
  bool sent = false;
  while (!backlog_.empty() && try_send_short(backlog_.front().first, backlog_.front().second)) {
    backlog_.pop_front();
    sent = true;
  }
  return sent;
}

bool Flow::copy_out() {
  bool freed = false;
  for (auto& [key, waiting] : channels_) {
    for (Message& message : waiting.inbox_) {
      if (message.slot < 0) continue;
      message.buffer = office_.buffers.copy_of(message.data, message.header.length);
      message.data = message.buffer.get();
      link_->give_back(message);
      freed = true;
    }
  }
  return freed;
}

}  // namespace ringlet
