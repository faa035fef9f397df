// Stores with a cache hint.
#pragma once
#include <cub/util_type.cuh>

namespace cub {

enum CacheStoreModifier { STORE_DEFAULT, STORE_WB, STORE_CG, STORE_CS, STORE_WT, STORE_VOLATILE };

template <CacheStoreModifier Hint_, class Iterator_, class Value_> void ThreadStore(Iterator_ at_, Value_ value_) {
  if constexpr (Hint_ == STORE_VOLATILE && std::is_pointer_v<Iterator_> && std::is_scalar_v<Value_>)
    *(volatile std::remove_pointer_t<Iterator_>*)at_ = value_;
  else *at_ = value_;
}

}  // namespace cub
