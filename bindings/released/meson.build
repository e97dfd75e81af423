parts += {'released': files('thunks.cpp')}
