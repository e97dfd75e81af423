// What the examples in the docs take for granted.
#include <ringlet/ringlet.hpp>

#include "includes.inc"

constexpr std::size_t n = 1000, count = n;
float x[n], in[n], out[n];
void done(const ringlet::Error* /*error*/) {}

int main() {
  ringlet::Communicator world = ringlet::init();
  {
#include "statements.inc"
  } world.close();
}
