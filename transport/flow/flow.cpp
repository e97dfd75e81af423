#include "transport/flow/flow.hpp"

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "transport/flow/channel.hpp"

namespace ringlet {
namespace {

using namespace std::chrono_literals;

// A connection that moves nothing for this long is made again. The wait doubles each time.
constexpr Duration kFirstPatience = 2s;
constexpr Duration kMostPatience = 8s;
constexpr Duration kEverydayWait = 250ms;
constexpr Duration kTimeToLetGo = 10s;
constexpr int kTicksToAcknowledge = 100;
// How long an unused flow is kept if its process may be alive, since that process may still ask
// about its calls.
constexpr Duration kLinger = 1h;

}  // namespace

Flow::Flow(ProcessId id, std::string host_name, bool is_neighbour, std::unique_ptr<Link> link,
           PostOffice& office)
    : id(id),
      host_name(std::move(host_name)),
      is_neighbour(is_neighbour),
      link_(std::move(link)),
      shm_(dynamic_cast<ShmLink*>(link_.get())),
      office_(office),
      patience_(kFirstPatience) {
  link_->on_arrival = std::bind_front(&Flow::on_arrival, this);
  if (is_neighbour) activate();
}

Flow::~Flow() = default;

void Flow::activate() {
  if (!is_active_) office_.active.push_back(this);
  is_active_ = true;
}

Region Flow::on_arrival(const Header& header, Stamp stamp) {
  activate();
  const auto found = channels_.find(header.channel);
  if (header.kind != Kind::data || found == channels_.end() || found->second->places_.empty())
    return {};
  sort_all();
  return stamp.number == received_ + 1 ? found->second->place_for(header) : Region();
}

Channel& Flow::channel(std::uint64_t key) {
  auto found = channels_.find(key);
  if (found == channels_.end())
    found = channels_.emplace(key, std::make_unique<Channel>(*this, key)).first;
  found->second->traffic_ = &office_.meters.of(key)[is_neighbour ? 1 : 0];
  return *found->second;
}

void Flow::close_channels(std::uint64_t id) {
  std::array<Share, kChannelsPerPeer> leases;
  for (std::size_t lane = 0; lane < leases.size(); ++lane) {
    const auto open = channels_.extract(id + lane);
    if (!open) continue;
    open.mapped()->for_each_waiting([&](Message& message) { release(message); });
    leases[lane] = std::move(open.mapped()->lease_);
  }
  end_leases(leases);
  unsent_.remove_if([&](const Message& message) {
    return message.header.kind == Kind::loan && communicator_of(message.header.channel) == id;
  });
}

void Flow::for_each_lent(const Share& lease, const std::function<void(Message&)>& visit) {
  for (std::list<Message>* kept : {&unacknowledged_, &unsent_}) {
    for (Message& message : *kept) {
      if (message.region.owner == lease) visit(message);
    }
  }
}

// Takes a failed call's memory back from the link, and marks its messages as withdrawn. If the link
// does not let go at once, its connections are closed and made again.
void Flow::end_leases(std::span<const Share> leases) {
  for (const Share& lease : leases) {
    if (lease.others() == 0) continue;
    for_each_lent(lease, [](Message& message) {
      message.header.kind = Kind::withdrawn;
      message.header.length = 0;
      message.region = {};
    });
  }
  const auto is_held = [&] { return std::ranges::any_of(leases, &Share::others); };
  while (is_held() && office_.progress(true)) continue;
  if (!is_held()) return;
  if (!is_cut_off()) reconnect();
  const auto end = std::chrono::steady_clock::now() + kTimeToLetGo;
  while (is_held() && std::chrono::steady_clock::now() < end) office_.progress(true);
  if (is_held())
    log(LogLevel::warning, "a closed connection to {} still holds a call's memory", host_name);
}

Region Flow::acquire(std::size_t bytes) try {
  return is_cut_off() ? Region() : link_->acquire(bytes);
} catch (const OutOfMemory&) {
  // Acknowledgements will free some, unless they are long overdue.
  const auto holds_memory = [](const Flow* flow) {
    return !flow->unacknowledged_.empty() &&
           (!flow->stall_ || flow->stall_->ticks < kTicksToAcknowledge);
  };
  if (std::ranges::any_of(office_.active, holds_memory)) return {};
  throw;
}

void Flow::notify(std::uint64_t id, std::string notice) {
  send({.channel = id, .length = static_cast<std::uint32_t>(notice.size()), .kind = Kind::notice},
       {reinterpret_cast<std::byte*>(notice.data())});
}

std::uint64_t Flow::enqueue(Header header, const Region& region) {
  if (is_cut_off()) return 0;
  activate();
  Message& message = unsent_.emplace_back();
  message.header = header;
  message.stamp.number = ++queued_;
  message.region = region;
  if (!region.owner && header.kind != Kind::loan) {
    std::copy_n(region.data, header.length, message.small.data());
    message.region.data = message.small.data();
  }
  return settled(queued_) ? 0 : queued_;
}

bool Flow::flush() {
  const std::size_t before = unsent_.size();
  while (!unsent_.empty()) {
    const Message& next = unsent_.front();
    if (!link_->send(next.header, next.region, {next.stamp.number, received_})) break;
    owes_acknowledgement_ = false;
    is_neighbour ? unsent_.pop_front()
                 : unacknowledged_.splice(unacknowledged_.end(), unsent_, unsent_.begin());
  }
  return unsent_.size() != before;
}

bool Flow::settled(std::uint64_t mark) {
  flush();
  if (is_cut_off()) return true;
  const std::uint64_t handed = unsent_.empty() ? queued_ : unsent_.front().stamp.number - 1;
  return handed >= mark + std::min(link_->poll().sending, unacknowledged_.size());
}

bool Flow::is_delivered() const {
  return (unsent_.empty() && unacknowledged_.empty()) || news_.said_goodbye ||
         news_.may_have_left || news_.has_expelled_us;
}

bool Flow::receive_in_order(Message& message) {
  if (!link_ || has_lost_a_message_) return false;
  if (is_neighbour) return link_->receive(message);
  auto next = early_.extract(received_ + 1);
  if (next) message = std::move(next.mapped());
  for (bool found = bool(next); !found;) {
    if (!link_->receive(message)) return false;
    const auto [number, acknowledged] = message.stamp;
    for (std::list<Message>* kept : {&unacknowledged_, &unsent_}) {
      for (; !kept->empty() && kept->front().stamp.number <= acknowledged; kept->pop_front()) {
        throughput_.note_delivered(kept->front().header.length);
        stall_.reset();
      }
    }
    found = number == received_ + 1;
    got_duplicate_ |= number != 0 && number <= received_;
    if (number > received_ + 1) early_.try_emplace(number, std::move(message));
  }
  early_.erase(++received_);
  return owes_acknowledgement_ = true;
}

bool Flow::release(Message& message) {
  const bool stood = !link_ || link_->release(message);
  message.region = {};
  return stood;
}

bool Flow::serve() {
  bool moved = sort_all();
  moved |= flush();
  if (!is_neighbour || !link_ || !link_->poll().wants_memory) return moved;
  for (auto& [key, channel] : channels_) {
    channel->for_each_waiting([&](Message& message) {
      if (!message.is_pinned) moved |= copy_out(message);
    });
  }
  return moved;
}

bool Flow::sort_all() {
  bool any = false;
  for (Message message; receive(message); any = true) sort(message);
  return any;
}

void Flow::sort(Message& message) try {
  Header& header = message.header;
  if (message.flaw != Flaw::none) post(message);
  if (header.kind == Kind::withdrawn) {
    header.kind = Kind::data;
    message.flaw = Flaw::withdrawn;
  }
  if (header.kind <= Kind::loan) {
    if (channels_.contains(header.channel) || !office_.has_ended(communicator_of(header.channel))) {
      return channel(header.channel).file(message);
    }
  } else if (header.kind == Kind::credit) {
    if (const auto found = channels_.find(header.channel); found != channels_.end()) {
      found->second->spent_ -= header.credits;
      found->second->loans_ -= header.label;
    }
  } else if (header.kind == Kind::goodbye) {
    news_.said_goodbye = true;
    acknowledge();
  } else if (message.flaw == Flaw::none) {
    post(message, {reinterpret_cast<const char*>(message.data()), header.length});
    // A sender withdraws a slot only by expelling us. The post stays, marked as withdrawn, so that
    // a later message does not match in its place.
    if (!release(message)) office_.posts.back().flaw = Flaw::withdrawn;
    return;
  }
  release(message);
} catch (const std::bad_alloc&) {  // The message is lost, so the flow must not deliver more.
  has_lost_a_message_ = true;
  shm_ = nullptr;
}

void Flow::post(const Message& message, std::string_view bytes) {
  office_.posts.push_back({id, message.header, message.flaw, std::string(bytes)});
}

bool Flow::copy_out(Message& message) {
  if (message.region.slot < 0) return false;
  Region copy;
  try {
    copy = Region::from(office_.buffers, message.header.length);
    std::copy_n(message.data(), message.header.length, copy.data);
  } catch (const OutOfMemory&) {
    message.flaw = Flaw::no_memory;
    post(message);
  }
  if (!release(message)) message.flaw = Flaw::withdrawn;
  message.region = std::move(copy);
  return true;
}

// A duplicate shows that an acknowledgement was lost. So the next one goes as a numbered message,
// which is itself sent again if it is lost, on a new connection if need be.
void Flow::acknowledge() {
  if (std::exchange(got_duplicate_, false)) send({.kind = Kind::credit});
  if (owes_acknowledgement_ && !is_cut_off())
    owes_acknowledgement_ = !link_->send({.kind = Kind::credit}, {}, {0, received_});
}

void Flow::tick(Duration now, int most_connections) {
  if (news_.has_ended && channels_.empty()) link_.reset();
  if (is_neighbour || is_cut_off()) return;
  mend(now);
  acknowledge();
  throughput_.tick(now, news_.round_trip, !unacknowledged_.empty());
  link_->spread_over(std::min(throughput_.connections(), most_connections));
}

// Makes a broken or stalled connection again, but only once the process has answered a ping.
void Flow::mend(Duration now) {
  const std::string_view down = link_->poll().down;
  if (news_.said_goodbye && !down.empty()) return;  // UCX would log a call that nobody takes.
  if (unsent_.empty() && unacknowledged_.empty()) {
    if (!down.empty()) link_->cancel();
    return;
  }
  Stall& stall = stall_ ? *stall_ : stall_.emplace(Stall{now});
  ++stall.ticks;
  if (down.empty() && now - stall.last_answer < kEverydayWait) return;
  const std::uint64_t answers = office_.probe(id);
  if (std::exchange(stall.answers, answers).value_or(answers) == answers) return;
  stall.length += std::min(now - std::exchange(stall.last_answer, now), 2 * kEverydayWait);
  const Duration pause = down.empty() ? patience_ : stall.length_at_retry / 4;
  if (stall.length < stall.length_at_retry + pause) return;

  if (down.empty()) {
    patience_ = std::min(2 * patience_, kMostPatience);
  } else {
    stall.cause = down;
  }
  stall.length_at_retry = stall.length;
  if (stall.length >= kFirstPatience / 2 && down != kFewDescriptors) link_->try_another_way();
  reconnect();
}

void Flow::reconnect() {
  link_->cancel();
  unsent_.splice(unsent_.begin(), unacknowledged_);
  flush();
}

std::string Flow::fault(Duration patience) const {
  if (has_lost_a_message_) return "sent a message that this rank had no memory to keep";
  if (!stall_) return {};
  if (stall_->cause == kFewDescriptors && stall_->length > kFirstPatience)
    return "cannot be reached from a rank where " + stall_->cause;
  if (stall_->length < patience) return {};
  return "answers pings, but no data gets through to it (" +
         (stall_->cause.empty() ? "a firewall? See RINGLET_PORT" : stall_->cause) + ")";
}

void Flow::take_news(PeerNews news) {
  const bool was_cut_off = is_cut_off();
  news.said_goodbye |= news_.said_goodbye;
  news_ = news;
  activate();
  if (was_cut_off || !is_cut_off()) return;
  shm_ = nullptr;
  link_->cancel();
  unsent_.clear();
  unacknowledged_.clear();
}

// A live neighbour could still write to its queue, so its flow stays until it has ended.
bool Flow::has_expired(Duration now) {
  if (!unused_since_) unused_since_ = now;
  if (news_.has_ended || is_neighbour) return news_.has_ended;
  if (news_.said_goodbye || now - *unused_since_ < kLinger) return news_.said_goodbye;
  if (news_.is_expelled || !is_active_) return true;
  // A live process would go on numbering its messages where it left off, which a new flow would not
  // expect. So the flow stays while the process answers pings.
  unused_since_ = now;
  const std::uint64_t answers = office_.probe(id);
  return std::exchange(answers_when_unused_, answers) == answers;
}

}  // namespace ringlet
