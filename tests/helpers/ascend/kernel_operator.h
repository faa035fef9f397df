// As much of Ascend C as the tests and the example use, on the CPU.
#pragma once
#include <stdint.h>
#include <stdlib.h>

#define GM_ADDR uint8_t*
#define ASCEND_IS_AIC constexpr(false)

namespace AscendC {

inline int64_t GetBlockIdx() { return stand_in::block; }
inline int64_t GetBlockNum() { return stand_in::blocks; }

template <class T> struct GlobalTensor {
  T* data;
  void SetGlobalBuffer(T* start, uint64_t) { data = start; }
  GlobalTensor operator[](uint64_t offset) const { return {data + offset}; }
};

template <class T> struct LocalTensor {
  T* data;
};

enum class TPosition { VECIN, VECOUT };

// One buffer. Using it out of turn, which would hang a core, stops the process.
template <TPosition, int> struct TQue {
  void* buffer = nullptr;
  int turn = 0;
  ~TQue() { free(buffer); }

  void take_turn(int expected) {
    if (turn++ % 4 != expected) abort();
  }
  template <class T> LocalTensor<T> AllocTensor() { return take_turn(0), LocalTensor<T>{(T*)buffer}; }
  template <class T> void EnQue(const LocalTensor<T>&) { take_turn(1); }
  template <class T> LocalTensor<T> DeQue() { return take_turn(2), LocalTensor<T>{(T*)buffer}; }
  template <class T> void FreeTensor(LocalTensor<T>&) { take_turn(3); }
};

struct TPipe {
  template <class Queue> void InitBuffer(Queue& queue, uint8_t, uint32_t bytes) { queue.buffer = malloc(bytes); }
};

// Whole blocks of 32 bytes only, as on the chip.
template <class To, class From> void DataCopy(const To& to, const From& from, uint32_t count) {
  __builtin_memcpy(to.data, from.data, count * sizeof *to.data / 32 * 32);
}

template <class T> void Add(const LocalTensor<T>& c, const LocalTensor<T>& a, const LocalTensor<T>& b, int32_t count) {
  for (int32_t i = 0; i < count; ++i) c.data[i] = a.data[i] + b.data[i];
}

}  // namespace AscendC
