// Stores a tile from a logical warp's threads.
#pragma once
#include <cub/warp/warp_exchange.cuh>

namespace cub {

enum WarpStoreAlgorithm { WARP_STORE_DIRECT, WARP_STORE_STRIPED, WARP_STORE_VECTORIZE, WARP_STORE_TRANSPOSE };

template <class T_, int Items_, WarpStoreAlgorithm Algorithm_ = WARP_STORE_DIRECT, int Lanes_ = 32, int = 0>
class WarpStore {
  static constexpr bool transposes_ = Algorithm_ == WARP_STORE_TRANSPOSE;
  using Exchange_ = WarpExchange<T_, Items_, Lanes_>;
  using Places_ = jitcu_detail::Arrangement_<transposes_ || Algorithm_ == WARP_STORE_STRIPED ? Lanes_ : 1, Items_>;

 public:
  struct TempStorage {
    std::conditional_t<transposes_, typename Exchange_::TempStorage, char> tile_;
  };
  JITCU_BLOCK_COLLECTIVE_(WarpStore)

  template <class To_> void Store(To_ to_, T_ (&items_)[Items_], int valid_ = INT_MAX, JITCU_HERE_) {
    if constexpr (transposes_) Exchange_(storage_.tile_).BlockedToStriped(items_, items_, site_);
    Places_{int(LaneId() % Lanes_)}.store_(to_, items_, valid_);
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub
