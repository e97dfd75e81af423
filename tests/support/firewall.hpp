// Firewalls and resets on the hosts of scripts/testnet.
#pragma once

#include "tests/support/hosts.hpp"

namespace ringlet::test {

inline std::string on_host(int host, const std::string& script) {
  return "testnet on host" + std::to_string(host) + " sh -ec \"" + script + "\"";
}

/// Lets other hosts call only these ports, such as "29500-29503". Port 1 stands for none.
inline Change firewall(int host, const std::string& ports = "1",
                       const std::string& verdict = "drop") {
  return {on_host(host,
                  "nft 'table inet wall { chain in { type filter hook input priority 0; iif != lo "
                  "tcp flags == syn tcp dport != " +
                      ports + " " + verdict + "; }; }'"),
          on_host(host, "nft delete table inet wall")};
}

/// Resets all of a host's connections to another. False if there was none, or `ss` cannot.
inline bool reset_connections(int host, int other) {
  return std::system(
             on_host(host, "ss -HKt dst " + address_of(other) + " | grep -q ESTAB").c_str()) == 0;
}

}  // namespace ringlet::test
