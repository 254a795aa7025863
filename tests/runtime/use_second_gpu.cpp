// All that a call does to GPU 1. With an argument, the caller has chosen that GPU beforehand.
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "backend/cuda/driver.cpp"

int main(int count, char** arguments) {
  using namespace vx;
  if (count > 1) cudaSetDevice(std::atoi(arguments[1]));
  driver::open(0);
  const DeviceHandle& second = *driver::open(1);
  void* const block = driver::allocate(second, 1, MemoryKind::kDevice);
  const driver::Queue queue = driver::enter(second, nullptr, true, false);
  driver::allocate(second, 1, MemoryKind::kDevice);
  driver::fill(queue, block, 0, 1);
  driver::leave(second, queue, false);
  driver::wait_for_all_queues(second);
  driver::while_current(second, [] { cudaDeviceSynchronize(); });
  std::thread([&] { driver::deallocate(second, block); }).join();
  std::printf("back on %d\n", driver::current_device());
}
