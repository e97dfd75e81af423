parts += {'compression': files(
  'codecs/cast.cpp',
  'codecs/magnitude.cpp',
  'codecs/quantiser.cpp',
  'codecs/randomk.cpp',
  'convert.cpp',
  'entries.cpp',
  'parameters.cpp',
  'registry.cpp',
  'residual.cpp',
  'select.cpp',
)}

# Highway includes this file again for each CPU, so it is compiled alone.
libraries += static_library('codec_loops', 'loops.cpp',
  include_directories: all_headers,
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['unity=off'],
  pic: true)
