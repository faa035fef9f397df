// Loads a tile into a block's threads.
#pragma once
#include <cub/block/block_exchange.cuh>
#include <cub/thread/thread_load.cuh>

namespace cub {

enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT,
  BLOCK_LOAD_STRIPED,
  BLOCK_LOAD_VECTORIZE,
  BLOCK_LOAD_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};

template <class T_, int X_, int Items_, BlockLoadAlgorithm Algorithm_ = BLOCK_LOAD_DIRECT, int Y_ = 1, int Z_ = 1,
          int = 0>
class BlockLoad {
  static constexpr bool by_warps_ = Algorithm_ > BLOCK_LOAD_TRANSPOSE;
  static constexpr bool is_striped_ = Algorithm_ == BLOCK_LOAD_STRIPED || Algorithm_ == BLOCK_LOAD_TRANSPOSE;
  static_assert(!by_warps_ || X_ * Y_ * Z_ % 32 == 0, "a warp transpose needs whole warps");
  using Exchange_ = BlockExchange<T_, X_, Items_, Algorithm_ == BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED, Y_, Z_>;
  using Places_ = jitcu_detail::Arrangement_<by_warps_ ? 32 : is_striped_ ? X_ * Y_ * Z_ : 1, Items_>;

 public:
  struct TempStorage {
    std::conditional_t<Algorithm_ >= BLOCK_LOAD_TRANSPOSE, typename Exchange_::TempStorage, char> tile_;
  };
  JITCU_BLOCK_COLLECTIVE_(BlockLoad)

  template <class From_> void Load(From_ from_, T_ (&items_)[Items_], int valid_ = INT_MAX, JITCU_HERE_) {
    Places_{RowMajorTid(X_, Y_, Z_)}.load_(from_, items_, valid_);
    if constexpr (by_warps_) Exchange_(storage_.tile_).WarpStripedToBlocked(items_, site_);
    if constexpr (Algorithm_ == BLOCK_LOAD_TRANSPOSE) Exchange_(storage_.tile_).StripedToBlocked(items_, site_);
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
