parts += {
  'base': files('buffer_pool.cpp', 'hash.cpp', 'log.cpp', 'names.cpp', 'settings.cpp', 'text.cpp'),
  'json': files('json.cpp'),
}
