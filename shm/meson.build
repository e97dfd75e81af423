core_sources += files('doorbell.cpp', 'mailbox.cpp', 'segment.cpp')
