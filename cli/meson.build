ringlet_command = executable('ringlet', 'info.cpp', 'main.cpp',
  dependencies: [core_dep, dependency('CLI11', include_type: 'system')],
  override_options: ['optimization=1'],
  install: true)
