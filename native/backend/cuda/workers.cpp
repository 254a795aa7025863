// The host build's threads, for large transfers. CMake gives a file one language, hence this one.
#include "backend/host/workers.cpp"
