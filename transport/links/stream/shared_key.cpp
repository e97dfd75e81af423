#include "transport/links/stream/shared_key.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ringlet {
namespace {

void require(bool has_worked) {
  if (has_worked) return;
  fail(ErrorCode::startup, "OpenSSL cannot set up TLS 1.3: {}",
       ERR_error_string(ERR_get_error(), std::array<char, 256>().data()));
}

SSL_CTX* new_context() {
  // Its own exit handler might run before ours, which still has goodbyes to encrypt.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  return SSL_CTX_new(TLS_method());
}

}  // namespace

SharedKey::SharedKey(const std::string& path) : context_(new_context(), SSL_CTX_free) {
  const std::string file = read_file(path, kMostBytes);
  const std::string text = as_utf8(file);
  const std::string_view key = trim(text);
  if (key.size() < kFewestBytes || file.size() > kMostBytes) {
    fail(ErrorCode::invalid_argument,
         "the key in {} is too {}: it must have {} to {} bytes. Make one with `openssl rand -hex "
         "32`",
         path, file.size() > kMostBytes ? "long" : "short", kFewestBytes, kMostBytes);
  }
  SSL_CTX* context = context_.get();
  require(context != nullptr);
  require(EVP_Digest(key.data(), key.size(), secret_.data(), nullptr, EVP_sha256(), nullptr) == 1);
  require(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1);
  require(SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1);
  // A ticket would lie unread on a control stream, whose end then proves no death.
  require(SSL_CTX_set_num_tickets(context, 0) == 1);
  // Our messages carry their lengths, so a truncation is noticed without TLS's close_notify.
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_app_data(context, this);
  SSL_CTX_set_psk_server_callback(
      context, [](SSL* session, const char* /*identity*/, unsigned char* secret, unsigned room) {
        return give(session, secret, room);
      });
  SSL_CTX_set_psk_client_callback(
      context, [](SSL* session, const char* /*hint*/, char* identity, unsigned identity_room,
                  unsigned char* secret, unsigned room) {
        snprintf(identity, identity_room, "ringlet");
        return give(session, secret, room);
      });
}

SharedKey::~SharedKey() { OPENSSL_cleanse(secret_.data(), secret_.size()); }

unsigned SharedKey::give(SSL* session, unsigned char* secret, unsigned room) {
  const auto& key = *static_cast<const SharedKey*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(session)));
  if (room < key.secret_.size()) return 0;
  std::ranges::copy(key.secret_, secret);
  return key.secret_.size();
}

}  // namespace ringlet
