INPUT(libringlet.so.0)
