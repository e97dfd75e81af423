parts += {'compression': files(
  'codecs/cast.cpp',
  'codecs/magnitude.cpp',
  'codecs/powersgd.cpp',
  'codecs/quantiser.cpp',
  'codecs/randomk.cpp',
  'codecs/rotation.cpp',
  'codecs/two_bits.cpp',
  'convert.cpp',
  'entries.cpp',
  'parameters.cpp',
  'planes.cpp',
  'registry.cpp',
  'residual.cpp',
  'select.cpp',
)}

# Highway includes these files again for each CPU, so each is compiled alone.
libraries += static_library('codec_loops', 'array_loops.cpp', 'loops.cpp',
  include_directories: all_headers,
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['unity=off'],
  pic: true)
