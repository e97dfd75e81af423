transport_sources = files(
  'handshake.cpp',
  'peer.cpp',
  'shm_link.cpp',
  'transport.cpp',
  'vitals.cpp',
  'ucx/devices.cpp',
  'ucx/library.cpp',
  'ucx/network.cpp',
  'ucx/ucx_link.cpp',
)
subdir('bootstrap')
parts += {'transport': transport_sources}
