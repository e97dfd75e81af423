parts += {'shm': files('doorbell.cpp', 'heap.cpp', 'loan.cpp', 'mailbox.cpp', 'segment.cpp')}
