// ArrayRef and its kin.
#pragma once
#include <jitcu/lean/parts/errors.h>

namespace c10 {

template <class T> class ArrayRef {
 public:
  using value_type = T;
  using size_type = size_t;
  using iterator = const T*;
  using const_iterator = const T*;
  using reverse_iterator = std::reverse_iterator<const T*>;

  constexpr ArrayRef() = default;
  constexpr ArrayRef(const T& only) : data_(&only), size_(1) {}
  constexpr ArrayRef(const T* data, size_t size) : data_(data), size_(size) {}
  constexpr ArrayRef(const T* begin, const T* end) : data_(begin), size_(end - begin) {}
  constexpr ArrayRef(const std::initializer_list<T>& items) : ArrayRef(items.begin(), items.size()) {}
  template <size_t N> constexpr ArrayRef(const T (&items)[N]) : data_(items), size_(N) {}
  template <class Items, class Data = decltype(std::declval<Items&>().data()),
            std::enable_if_t<std::is_same_v<Data, T*> || std::is_same_v<Data, const T*>, int> = 0>
  constexpr ArrayRef(const Items& items) : data_(items.data()), size_(items.size()) {}

  constexpr const T* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return !size_; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr const T* cbegin() const { return begin(); }
  constexpr const T* cend() const { return end(); }
  constexpr reverse_iterator rbegin() const { return reverse_iterator(end()); }
  constexpr reverse_iterator rend() const { return reverse_iterator(begin()); }
  constexpr const T& operator[](size_t index) const { return data_[index]; }

  const T& at(size_t index) const {
    TORCH_CHECK(index < size_, "ArrayRef: invalid index Index = ", index, "; Length = ", size_);
    return data_[index];
  }
  const T& front() const {
    TORCH_CHECK(size_, "ArrayRef: attempted to access front() of empty list");
    return data_[0];
  }
  const T& back() const {
    TORCH_CHECK(size_, "ArrayRef: attempted to access back() of empty list");
    return data_[size_ - 1];
  }
  ArrayRef slice(size_t first, size_t count) const {
    TORCH_CHECK(first + count <= size_, "ArrayRef: invalid slice, N = ", first, "; M = ", count, "; size = ", size_);
    return {data_ + first, count};
  }
  ArrayRef slice(size_t first) const {
    TORCH_CHECK(first <= size_, "ArrayRef: invalid slice, N = ", first, "; size = ", size_);
    return slice(first, size_ - first);
  }
  std::vector<T> vec() const { return std::vector<T>(begin(), end()); }

  constexpr bool equals(ArrayRef other) const {
    for (size_t i = 0; size_ == other.size_ && i < size_; ++i)
      if (!(data_[i] == other.data_[i])) return false;
    return size_ == other.size_;
  }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

// clang-format off
template <class T> bool operator==(ArrayRef<T> a, ArrayRef<T> b) { return a.equals(b); }
template <class T> bool operator!=(ArrayRef<T> a, ArrayRef<T> b) { return !a.equals(b); }
template <class T> bool operator==(const std::vector<T>& a, ArrayRef<T> b) { return b.equals(a); }
template <class T> bool operator!=(const std::vector<T>& a, ArrayRef<T> b) { return !b.equals(a); }
template <class T> bool operator==(ArrayRef<T> a, const std::vector<T>& b) { return a.equals(b); }
template <class T> bool operator!=(ArrayRef<T> a, const std::vector<T>& b) { return !a.equals(b); }
// clang-format on

using IntArrayRef = ArrayRef<int64_t>;

template <class T> class OptionalArrayRef {
 public:
  constexpr OptionalArrayRef() = default;
  constexpr OptionalArrayRef(std::nullopt_t) {}
  constexpr OptionalArrayRef(const T& only) : items_(only), is_set_(true) {}
  constexpr OptionalArrayRef(const std::initializer_list<T>& items) : items_(items), is_set_(true) {}
  template <class U,
            std::enable_if_t<std::is_convertible_v<const U&, ArrayRef<T>> && !std::is_convertible_v<U, T>, int> = 0>
  constexpr OptionalArrayRef(const U& items) : items_(items), is_set_(true) {}

  constexpr bool has_value() const { return is_set_; }
  constexpr explicit operator bool() const { return is_set_; }
  constexpr const ArrayRef<T>& operator*() const { return items_; }
  constexpr const ArrayRef<T>* operator->() const { return &items_; }
  const ArrayRef<T>& value() const { return is_set_ ? items_ : throw std::bad_optional_access(); }

 private:
  ArrayRef<T> items_;
  bool is_set_ = false;
};

using OptionalIntArrayRef = OptionalArrayRef<int64_t>;

// Copies share their items, as in torch.
template <class T> class List {
 public:
  using value_type = T;

  List() : shared_(new Shared) {}
  List(std::initializer_list<T> items) : List(ArrayRef<T>(items)) {}
  explicit List(ArrayRef<T> items) : shared_(new Shared{items.vec()}) {}
  List(const List& other) : shared_(other.shared_) { __atomic_add_fetch(&shared_->count, 1, __ATOMIC_RELAXED); }
  List& operator=(List other) { return std::swap(shared_, other.shared_), *this; }
  ~List() {
    if (!__atomic_sub_fetch(&shared_->count, 1, __ATOMIC_ACQ_REL)) delete shared_;
  }

  size_t size() const { return shared_->items.size(); }
  bool empty() const { return !size(); }
  const T get(size_t index) const { return shared_->items.at(index); }
  T& operator[](size_t index) const { return shared_->items.at(index); }
  void set(size_t index, const T& item) const { shared_->items.at(index) = item; }
  void push_back(const T& item) const { shared_->items.push_back(item); }
  template <class... Args> void emplace_back(Args&&... args) const { push_back(T(std::forward<Args>(args)...)); }
  void reserve(size_t count) const { shared_->items.reserve(count); }
  auto begin() const { return shared_->items.begin(); }
  auto end() const { return shared_->items.end(); }
  std::vector<T> vec() const { return shared_->items; }

 private:
  struct Shared {
    std::vector<T> items;
    long count = 1;
  }* shared_;
};

template <class Integer> struct integer_range {
  struct Place {
    Integer value;
    constexpr Integer operator*() const { return value; }
    constexpr Place& operator++() { return ++value, *this; }
    constexpr bool operator!=(const Place& end) const { return value < end.value; }
  } first, last;
  constexpr Place begin() const { return first; }
  constexpr Place end() const { return last; }
};

template <class First, class Integer> constexpr integer_range<Integer> irange(First begin, Integer end) {
  return {{static_cast<Integer>(begin)}, {end}};
}
template <class Integer> constexpr integer_range<Integer> irange(Integer end) { return irange(0, end); }

}  // namespace c10

template <class T> struct jitcu_lean::Printer<c10::ArrayRef<T>> {
  static void print(Text& text, const c10::ArrayRef<T>& items) { text.add("["), text.join(items, ", "), text.add("]"); }
};
