// Counts the runs of equal items in an array.
#pragma once
#include <cub/device/device_reduce.cuh>

namespace cub {

struct DeviceRunLengthEncode {
  template <class In_, class Unique_, class Lengths_, class Runs_>
  static cudaError_t Encode(JITCU_TEMP_, In_ in_, Unique_ unique_, Lengths_ lengths_, Runs_ runs_, long count_,
                            JITCU_STREAM_) {
    return DeviceReduce::ReduceByKey(temp_, temp_bytes_, in_, unique_, Ones_(), lengths_, runs_, Sum(), count_);
  }

 private:
  struct Ones_ {
    long operator[](long) const { return 1; }
  };
};

}  // namespace cub
