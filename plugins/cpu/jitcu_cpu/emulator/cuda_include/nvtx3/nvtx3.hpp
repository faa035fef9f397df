// NVTX's C++ ranges, which do nothing.
#pragma once

#include <nvtx3/nvToolsExt.h>

namespace jitcu_detail {
struct Ignored_ {
  template <class... Args_> constexpr Ignored_(const Args_&...) {}
};
}  // namespace jitcu_detail

namespace nvtx3 {
struct domain {
  struct global {};
};
using event_attributes = jitcu_detail::Ignored_;
using message = jitcu_detail::Ignored_;
using category = jitcu_detail::Ignored_;
using payload = jitcu_detail::Ignored_;
using color = jitcu_detail::Ignored_;
using rgb = jitcu_detail::Ignored_;
using argb = jitcu_detail::Ignored_;

template <class Domain_ = domain::global> struct scoped_range_in {
  template <class... Args_> explicit scoped_range_in(const Args_&...) {}
};
template <class Domain_ = domain::global> using unique_range_in = scoped_range_in<Domain_>;
using scoped_range = scoped_range_in<>;
using unique_range = unique_range_in<>;

template <class... Args_> void mark(const Args_&...) {}
template <class Domain_, class... Args_> void mark_in(const Args_&...) {}
}  // namespace nvtx3

#define NVTX3_FUNC_RANGE()
#define NVTX3_FUNC_RANGE_IN(domain_)
