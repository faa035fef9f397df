// Loads a tile into a logical warp's threads.
#pragma once
#include <cub/warp/warp_exchange.cuh>

namespace cub {

enum WarpLoadAlgorithm { WARP_LOAD_DIRECT, WARP_LOAD_STRIPED, WARP_LOAD_VECTORIZE, WARP_LOAD_TRANSPOSE };

template <class T_, int Items_, WarpLoadAlgorithm Algorithm_ = WARP_LOAD_DIRECT, int Lanes_ = 32, int = 0>
class WarpLoad {
  static constexpr bool transposes_ = Algorithm_ == WARP_LOAD_TRANSPOSE;
  using Exchange_ = WarpExchange<T_, Items_, Lanes_>;
  using Places_ = jitcu_detail::Arrangement_<transposes_ || Algorithm_ == WARP_LOAD_STRIPED ? Lanes_ : 1, Items_>;

 public:
  struct TempStorage {
    std::conditional_t<transposes_, typename Exchange_::TempStorage, char> tile_;
  };
  JITCU_BLOCK_COLLECTIVE_(WarpLoad)

  template <class From_> void Load(From_ from_, T_ (&items_)[Items_], int valid_ = INT_MAX, JITCU_HERE_) {
    Places_{int(LaneId() % Lanes_)}.load_(from_, items_, valid_);
    if constexpr (transposes_) Exchange_(storage_.tile_).StripedToBlocked(items_, items_, site_);
  }
  template <class From_, class Default_>
  void Load(From_ from_, T_ (&items_)[Items_], int valid_, Default_ default_, JITCU_HERE_) {
    for (T_& item_ : items_) item_ = default_;
    Load(from_, items_, valid_, site_);
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub
