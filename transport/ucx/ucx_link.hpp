#pragma once

#include <set>

#include "transport/ucx/library.hpp"
#include "transport/ucx/network.hpp"

namespace ringlet {

class UcxLink final : public Link {
 public:
  static constexpr unsigned kMessageId = 0;

  UcxLink(Network& network, std::uint64_t peer);
  ~UcxLink() override;

  std::byte* reserve(std::size_t bytes) override;
  void commit(const Header& header) override;
  std::uint64_t mark() const override { return sent_; }
  bool settled(std::uint64_t mark) const override {
    return in_flight_->empty() || *in_flight_->begin() >= mark;
  }
  Arrival front() override;
  void pop() override { arrived_.pop_front(); }
  Message take() override;
  std::string_view check_health() override { return broken_; }

  static ucs_status_t on_message(void* network, const void* header, std::size_t header_length,
                                 void* data, std::size_t length, const ucp_am_recv_param_t* param);

  std::string address;

 private:
  using Numbers = std::set<std::uint64_t>;
  struct Envelope;
  struct Send;

  void connect();
  void break_off(ucs_status_t status);

  Network& network_;
  std::uint64_t peer_;
  ucp_ep_h endpoint_ = nullptr;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  // The numbers of the sends that UCX is not done with. They may outlive the link.
  std::shared_ptr<Numbers> in_flight_ = std::make_shared<Numbers>();
  std::list<Message> arrived_;
  std::string broken_;
};

}  // namespace ringlet
