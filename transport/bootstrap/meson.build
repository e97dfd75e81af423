transport_sources += files(
  'callbacks.cpp', 'environment.cpp', 'gathered.cpp', 'pmix.cpp', 'rendezvous.cpp', 'socket.cpp')
