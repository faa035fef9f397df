// Stores a tile from a block's threads.
#pragma once
#include <cub/block/block_exchange.cuh>
#include <cub/thread/thread_store.cuh>

namespace cub {

enum BlockStoreAlgorithm {
  BLOCK_STORE_DIRECT,
  BLOCK_STORE_STRIPED,
  BLOCK_STORE_VECTORIZE,
  BLOCK_STORE_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

template <class T_, int X_, int Items_, BlockStoreAlgorithm Algorithm_ = BLOCK_STORE_DIRECT, int Y_ = 1, int Z_ = 1,
          int = 0>
class BlockStore {
  static constexpr bool transposes_ = Algorithm_ >= BLOCK_STORE_TRANSPOSE,
                        by_warps_ = Algorithm_ > BLOCK_STORE_TRANSPOSE;
  static constexpr bool is_striped_ = Algorithm_ == BLOCK_STORE_STRIPED || Algorithm_ == BLOCK_STORE_TRANSPOSE;
  static_assert(!by_warps_ || X_ * Y_ * Z_ % 32 == 0, "a warp transpose needs whole warps");
  using Exchange_ = BlockExchange<T_, X_, Items_, Algorithm_ == BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED, Y_, Z_>;
  using Places_ = jitcu_detail::Arrangement_<by_warps_ ? 32 : is_striped_ ? X_ * Y_ * Z_ : 1, Items_>;

 public:
  struct TempStorage {
    std::conditional_t<transposes_, typename Exchange_::TempStorage, char> tile_;
    std::conditional_t<transposes_, int, char> valid_;
  };
  JITCU_BLOCK_COLLECTIVE_(BlockStore)

  // As in CUB, a transpose leaves the items rearranged, and the first thread's count holds for all.
  template <class To_> void Store(To_ to_, T_ (&items_)[Items_], JITCU_HERE_) {
    transpose_(items_, site_);
    places_.store_(to_, items_);
  }
  template <class To_> void Store(To_ to_, T_ (&items_)[Items_], int valid_, JITCU_HERE_) {
    if constexpr (transposes_) {
      transpose_(items_, site_);
      if (!places_.rank_) storage_.valid_ = valid_;
      __syncthreads(site_);
      valid_ = storage_.valid_;
    }
    places_.store_(to_, items_, valid_);
  }

 private:
  void transpose_(T_ (&items_)[Items_], jitcu_detail::Site_ site_) {
    if constexpr (by_warps_) Exchange_(storage_.tile_).BlockedToWarpStriped(items_, site_);
    else if constexpr (transposes_) Exchange_(storage_.tile_).BlockedToStriped(items_, site_);
  }

  TempStorage& storage_;
  const Places_ places_{RowMajorTid(X_, Y_, Z_)};
};

}  // namespace cub
