parts += {'metrics': files(
  'handles.cpp',
  'prometheus.cpp',
  'reader.cpp',
  'record.cpp',
  'store_file.cpp',
  'writer.cpp',
  'writer_slot.cpp',
)}
