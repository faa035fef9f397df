// The parts of <algorithm> and <utility> that kernels use.
#pragma once

namespace std {

template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr const T& clamp(const T& value, const T& low, const T& high) {
  return value < low ? low : high < value ? high : value;
}

template <class T> constexpr T min(initializer_list<T> values) {
  const T* best = values.begin();
  for (const T& value : values) best = value < *best ? &value : best;
  return *best;
}
template <class T> constexpr T max(initializer_list<T> values) {
  const T* best = values.begin();
  for (const T& value : values) best = *best < value ? &value : best;
  return *best;
}

template <class T> T&& declval() noexcept;

}  // namespace std
