// A fake libascendcl with two devices, whose memory is the host's. Work is done as it is submitted,
// but submitting takes a while, so that whatever torch_npu has queued stays queued for some time.
// The functions that are not here return 0.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

namespace {

constexpr int kDevices = 2, kInvalid = 107000, kNoContext = 107002, kOtherContext = 107003;
constexpr int kSubmitMicroseconds = 3000;

struct Stream {
  int device;
};
struct Event {
  double milliseconds;
};

thread_local int device = -1, last_error;
int lasting_error, opened_devices;

int create_stream(Stream** stream) { return *stream = new Stream{device}, 0; }
int allocate(void** data, size_t size) { return posix_memalign(data, 512, size); }

}  // namespace

extern "C" {

int fake_launch(unsigned blocks, Stream* stream) {
  if (!blocks) return last_error = kInvalid;
  return stream && stream->device != device ? last_error = kOtherContext : 0;
}
int fake_opened_devices() { return opened_devices; }
void fake_set_errors(int once, int lasting) { last_error = once, lasting_error = lasting; }

#ifndef OLD_CANN
int aclrtGetLastError(int) {
  const int status = last_error ? last_error : lasting_error;
  return last_error = 0, status;
}
#endif
const char* aclGetRecentErrMsg() { return "EE1001: the fake runtime's explanation"; }

const char* aclrtGetSocName() { return "Ascend910B4"; }
int aclrtGetDeviceCount(uint32_t* count) { return *count = kDevices, 0; }
int aclrtGetDevice(int32_t* index) { return device < 0 ? kNoContext : (*index = device, 0); }
int aclrtSetDevice(int32_t index) { return opened_devices |= 1 << index, device = index, 0; }
int aclrtGetCurrentContext(intptr_t* context) { return *context = device + 1, 0; }
int aclrtSetCurrentContext(intptr_t context) { return device = context - 1, 0; }

int aclrtCreateStream(Stream** stream) { return create_stream(stream); }
int aclrtCreateStreamWithConfig(Stream** stream, uint32_t, uint32_t) { return create_stream(stream); }

int aclrtCreateEventWithFlag(Event** event, uint32_t) { return *event = new Event{}, 0; }
int aclrtCreateEventExWithFlag(Event** event, uint32_t) { return *event = new Event{}, 0; }
int aclrtQueryEventStatus(Event*, int* status) { return *status = 1, 0; }
int aclrtRecordEvent(Event* event, Stream*) {
  usleep(kSubmitMicroseconds);
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return event->milliseconds = now.tv_sec * 1e3 + now.tv_nsec / 1e6, 0;
}
int aclrtEventElapsedTime(float* elapsed, Event* start, Event* end) {
  return *elapsed = end->milliseconds - start->milliseconds, 0;
}

int aclrtGetMemInfo(int, size_t* free, size_t* total) { return *free = *total = 1ull << 32, 0; }
int aclrtMalloc(void** data, size_t size, int) { return allocate(data, size); }
int aclrtMallocAlign32(void** data, size_t size, int) { return allocate(data, size); }
int aclrtMallocHost(void** data, size_t size) { return allocate(data, size); }
int aclrtMallocHostWithCfg(void** data, size_t size, void*) { return allocate(data, size); }
int aclrtMemcpy(void* to, size_t, const void* from, size_t size, int) { return memcpy(to, from, size), 0; }
int aclrtMemcpyAsync(void* to, size_t, const void* from, size_t size, int, Stream*) {
  return usleep(kSubmitMicroseconds), memcpy(to, from, size), 0;
}
int aclrtMemcpyAsyncWithCondition(void* to, size_t, const void* from, size_t size, int, Stream*) {
  return aclrtMemcpyAsync(to, size, from, size, 0, nullptr);
}
}
