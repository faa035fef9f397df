// Thrust's pointers and vectors. An element of either is a plain reference, since the host can reach it.
#pragma once

#include <cuda_runtime.h>
#include <emulator/thrust/iterators.h>

#include <new>
#include <stdexcept>
#include <vector>

namespace thrust {

struct system_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};
namespace system {
using thrust::system_error;
}

template <class T_> struct device_ptr : Iterator_<device_ptr<T_>, T_, std::add_lvalue_reference_t<T_>> {
  using pointer = T_*;
  T_* address_;
  // Thrust's is explicit, but there `&vector[0]` is a device_ptr already.
  device_ptr(T_* given_ = nullptr) : address_(given_) {}
  template <class Other_, class = std::enable_if_t<std::is_convertible_v<Other_*, T_*>>>
  device_ptr(device_ptr<Other_> other_) : address_(other_.get()) {}
  explicit operator bool() const { return address_; }
  std::add_lvalue_reference_t<T_> operator*() const { return *address_; }
  T_* operator->() const { return address_; }
  T_* get() const { return address_; }
  device_ptr base() const { return *this; }
  void move_(std::ptrdiff_t steps_) { address_ += steps_; }
  T_* position_() const { return address_; }
};

template <class T_> device_ptr<T_> device_pointer_cast(T_* address_) { return address_; }
template <class T_> device_ptr<T_> device_pointer_cast(device_ptr<T_> pointer_) { return pointer_; }
template <class T_> T_* raw_pointer_cast(T_* address_) { return address_; }
template <class T_> T_* raw_pointer_cast(device_ptr<T_> pointer_) { return pointer_.get(); }
template <class T_> T_& raw_reference_cast(T_& element_) { return element_; }

template <class T_ = void> device_ptr<T_> device_malloc(size_t count_) {
  void* start_ = nullptr;
  size_t size_;
  if (__builtin_mul_overflow(count_, sizeof(std::conditional_t<std::is_void_v<T_>, char, T_>), &size_))
    throw std::bad_alloc();
  const cudaError_t status_ = cudaMalloc(&start_, size_);
  if (!status_) return static_cast<T_*>(start_);
  cudaGetLastError();  // the exception reports it
  if (status_ == cudaErrorMemoryAllocation) throw std::bad_alloc();
  throw system_error(cudaGetErrorString(status_));
}
inline void device_free(device_ptr<void> start_) {
  if (const cudaError_t status_ = cudaFree(start_.get())) throw system_error(cudaGetErrorString(status_));
}

template <class T_> struct DeviceAllocator_ {
  using value_type = T_;
  DeviceAllocator_() = default;
  template <class Other_> DeviceAllocator_(DeviceAllocator_<Other_>) {}
  T_* allocate(size_t count_) { return thrust::device_malloc<T_>(count_).get(); }
  void deallocate(T_* start_, size_t) { cudaFree(start_); }
  bool operator==(DeviceAllocator_) const { return true; }
  bool operator!=(DeviceAllocator_) const { return false; }
};

template <class T_> using HostPointer_ = T_*;

template <class T_, template <class> class Pointer_, template <class> class Allocator_> class Vector_ {
  // std::vector would pack bools into bits.
  using Stored_ = std::conditional_t<std::is_same_v<T_, bool>, unsigned char, T_>;
  std::vector<Stored_, Allocator_<Stored_>> items_;

 public:
  using value_type = T_;
  using size_type = size_t;
  using difference_type = std::ptrdiff_t;
  using reference = T_&;
  using const_reference = const T_&;
  using pointer = Pointer_<T_>;
  using const_pointer = Pointer_<const T_>;
  using iterator = pointer;
  using const_iterator = const_pointer;

  Vector_() = default;
  explicit Vector_(size_t count_) : items_(count_) {}
  Vector_(size_t count_, const T_& value_) : items_(count_, value_) {}
  Vector_(std::initializer_list<T_> values_) : items_(values_.begin(), values_.end()) {}
  template <class It_, class = Value_<It_>> Vector_(It_ first_, It_ last_) { assign(first_, last_); }
  template <class U_, class OtherAllocator_>
  Vector_(const std::vector<U_, OtherAllocator_>& other_) : Vector_(other_.begin(), other_.end()) {}
  template <class U_, template <class> class OtherPointer_, template <class> class OtherAllocator_>
  Vector_(const Vector_<U_, OtherPointer_, OtherAllocator_>& other_) : Vector_(other_.begin(), other_.end()) {}

  pointer data() { return reinterpret_cast<T_*>(items_.data()); }
  const_pointer data() const { return reinterpret_cast<const T_*>(items_.data()); }
  iterator begin() { return data(); }
  iterator end() { return data() + size(); }
  const_iterator begin() const { return data(); }
  const_iterator end() const { return data() + size(); }
  const_iterator cbegin() const { return begin(); }
  const_iterator cend() const { return end(); }
  auto rbegin() { return std::make_reverse_iterator(end()); }
  auto rend() { return std::make_reverse_iterator(begin()); }
  auto rbegin() const { return std::make_reverse_iterator(end()); }
  auto rend() const { return std::make_reverse_iterator(begin()); }
  T_& operator[](size_t index_) { return data()[index_]; }
  const T_& operator[](size_t index_) const { return data()[index_]; }
  T_& front() { return *begin(); }
  T_& back() { return end()[-1]; }
  const T_& front() const { return *begin(); }
  const T_& back() const { return end()[-1]; }

  size_t size() const { return items_.size(); }
  size_t capacity() const { return items_.capacity(); }
  bool empty() const { return items_.empty(); }
  void resize(size_t count_) { items_.resize(count_); }
  void resize(size_t count_, const T_& value_) { items_.resize(count_, value_); }
  void reserve(size_t count_) { items_.reserve(count_); }
  void shrink_to_fit() { items_.shrink_to_fit(); }
  void clear() { items_.clear(); }
  void push_back(const T_& value_) { items_.push_back(value_); }
  void pop_back() { items_.pop_back(); }
  void swap(Vector_& other_) { items_.swap(other_.items_); }
  void assign(size_t count_, const T_& value_) { items_.assign(count_, value_); }
  template <class It_, class = Value_<It_>> void assign(It_ first_, It_ last_) {
    items_.assign(converting_(first_), converting_(last_));
  }

  iterator insert(const_iterator place_, const T_& value_) { return outer_(items_.insert(inner_(place_), value_)); }
  void insert(const_iterator place_, size_t count_, const T_& value_) { items_.insert(inner_(place_), count_, value_); }
  template <class It_, class = Value_<It_>> void insert(const_iterator place_, It_ first_, It_ last_) {
    items_.insert(inner_(place_), converting_(first_), converting_(last_));
  }
  iterator erase(const_iterator place_) { return erase(place_, place_ + 1); }
  iterator erase(const_iterator first_, const_iterator last_) {
    return outer_(items_.erase(inner_(first_), inner_(last_)));
  }

 private:
  auto inner_(const_iterator place_) { return items_.begin() + (place_ - cbegin()); }
  template <class It_> iterator outer_(It_ place_) { return begin() + (place_ - items_.begin()); }
  template <class It_> static auto converting_(It_ it_) {
    if constexpr (std::is_same_v<T_, bool>) return thrust::make_transform_iterator(it_, identity<bool>());
    else return it_;
  }
};

template <class T_, template <class> class P_, template <class> class A_, class Other_>
auto operator==(const Vector_<T_, P_, A_>& a_, const Other_& b_) -> decltype(b_.begin(), true) {
  return std::equal(a_.begin(), a_.end(), b_.begin(), b_.end());
}
template <class T_, template <class> class P_, template <class> class A_, class Other_>
auto operator!=(const Vector_<T_, P_, A_>& a_, const Other_& b_) -> decltype(b_.begin(), true) {
  return !(a_ == b_);
}

template <class T_> using host_vector = Vector_<T_, HostPointer_, std::allocator>;
template <class T_> using device_vector = Vector_<T_, device_ptr, DeviceAllocator_>;
template <class T_> using universal_vector = device_vector<T_>;

}  // namespace thrust
