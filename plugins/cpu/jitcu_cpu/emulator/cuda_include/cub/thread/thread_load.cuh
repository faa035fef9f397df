// Loads with a cache hint.
#pragma once
#include <cub/util_type.cuh>

namespace cub {

enum CacheLoadModifier { LOAD_DEFAULT, LOAD_CA, LOAD_CG, LOAD_CS, LOAD_CV, LOAD_LDG, LOAD_VOLATILE };

template <CacheLoadModifier Hint_, class Iterator_> auto ThreadLoad(Iterator_ at_) {
  if constexpr (std::is_pointer_v<Iterator_> && (Hint_ == LOAD_CG || Hint_ == LOAD_CV || Hint_ == LOAD_VOLATILE))
    return __ldcv((const std::decay_t<decltype(*at_)>*)at_);
  else return *at_;
}

}  // namespace cub
