parts += {
  'transport': files(
    'flow/channel.cpp',
    'flow/flow.cpp',
    'flow/transport.cpp',
    'links/shm_link.cpp',
    'links/tcp_streams.cpp',
    'links/ucx/arrivals.cpp',
    'links/ucx/library.cpp',
    'links/ucx/network.cpp',
    'links/ucx/ucx_link.cpp',
  ),
  'connect': files(
    'connect/bootstrap/bootstrap.cpp',
    'connect/bootstrap/callbacks.cpp',
    'connect/bootstrap/connections.cpp',
    'connect/bootstrap/pmix.cpp',
    'connect/bootstrap/rendezvous.cpp',
    'connect/bootstrap/socket.cpp',
    'connect/devices.cpp',
    'connect/handshake.cpp',
  ),
}
