core_sources += files('doorbell.cpp', 'heap.cpp', 'loan.cpp', 'mailbox.cpp', 'segment.cpp')
