parts += {
  'metrics': files(
    'handles.cpp',
    'prometheus.cpp',
    'reader.cpp',
    'record.cpp',
    'seat.cpp',
    'store_file.cpp',
    'writer.cpp',
    '../../bindings/c/metrics.cpp',
  ),
  'observe': files(
    '../../collectives/observe/dump.cpp',
    '../../collectives/observe/observer.cpp',
    '../../collectives/observe/recorder.cpp',
    '../../collectives/observe/tally.cpp',
    '../../collectives/observe/trace.cpp',
  ),
}
python_sources += files('../../bindings/python/metrics.cpp')
cli_sources += files('../../cli/diagnosis.cpp', '../../cli/metrics.cpp', '../../cli/top.cpp')

httplib = dependency('cpp-httplib', required: false, include_type: 'system')
cli_dependencies += httplib
cli_sources += files(httplib.found() ? '../../cli/serve.cpp' : '../../cli/serve_absent.cpp')
