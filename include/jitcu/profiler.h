// The original jitcu's profiler: numbered events, written straight to a buffer that the user sizes.
// Without JC_ENABLE_PROFILER it compiles to nothing. New code is better served by trace.h.
#ifndef JITCU_PROFILER_H
#define JITCU_PROFILER_H

#include <jitcu/detail/trace_platform.h>
#ifndef __CUDACC_RTC__
#include <jitcu/utils.h>  // programs for the original jitcu rely on getting this here
#endif

namespace jc::profiler {

// The buffer is 1 + events x blocks x groups zeroed words.
struct ProfilerHostParams {
  uint64_t* buffer;
};

struct ProfilerContext {
  uint64_t* write_ptr;
  uint32_t write_stride;
  uint32_t entry_tag_base;
  bool write_thread_predicate;
  uint64_t previous_ns_;  // 0 before the first event
};

}  // namespace jc::profiler

#if JITCU_TRACING_

namespace jitcu_detail::trace_ {

// From its low end, an event's word holds a type (2 bits), an id (10), the block and group (20) and
// the timer's low half. After a pause so long that this half wrapped, the type is 3, and the 20
// bits hold the real type and the number of wraps.
JITCU_TRACE_INLINE_ uint64_t event_word_(uint32_t base_, uint32_t id_, uint32_t type_, uint64_t previous_,
                                         uint64_t now_) {
  const auto rounds_ = previous_ ? uint32_t((now_ - previous_) >> 32) : 0;
  const uint32_t rest_ = rounds_ ? rounds_ << 14 | type_ << 12 | 3 : base_ | type_;
  return now_ << 32 | (id_ & 1023) << 2 | rest_;
}

JITCU_TRACE_INLINE_ void write_event_(jc::profiler::ProfilerContext& context_, uint32_t id_, uint32_t type_) {
  if (!context_.write_thread_predicate) return;
  const uint64_t now_ = Platform_::nanoseconds_();
  *context_.write_ptr = event_word_(context_.entry_tag_base, id_, type_, context_.previous_ns_, now_);
  context_.write_ptr += context_.write_stride;
  context_.previous_ns_ = now_;
}

}  // namespace jitcu_detail::trace_

namespace jc::profiler {

// Exactly one thread of each group must pass true for `writes_`.
JITCU_TRACE_INLINE_ ProfilerContext context_init(const ProfilerHostParams& params_, uint32_t group_, uint32_t groups_,
                                                 bool writes_) {
  using On_ = ::jitcu_detail::trace_::Platform_;
  const auto track_ = uint32_t(On_::block_()) * groups_ + group_;
  if (!params_.buffer) return {};
  if (On_::block_() == 0 && (writes_ || On_::thread_() == 0))
    params_.buffer[0] = uint64_t(groups_) << 32 | On_::blocks_();
  return {params_.buffer + 1 + track_, On_::blocks_() * groups_, track_ << 12, writes_, 0};
}

// The fences keep the measured memory accesses between the two readings.
template <class Id_> JITCU_TRACE_INLINE_ void event_start(ProfilerContext& context_, Id_ id_) {
  ::jitcu_detail::trace_::write_event_(context_, uint32_t(id_), 0);
  ::jitcu_detail::trace_::Platform_::fence_block_();
}

template <class Id_> JITCU_TRACE_INLINE_ void event_end(ProfilerContext& context_, Id_ id_) {
  ::jitcu_detail::trace_::Platform_::fence_block_();
  ::jitcu_detail::trace_::write_event_(context_, uint32_t(id_), 1);
}

template <class Id_> JITCU_TRACE_INLINE_ void event_instant(ProfilerContext& context_, Id_ id_) {
  ::jitcu_detail::trace_::Platform_::fence_block_();
  ::jitcu_detail::trace_::write_event_(context_, uint32_t(id_), 2);
  ::jitcu_detail::trace_::Platform_::fence_block_();
}

}  // namespace jc::profiler

#else

namespace jc::profiler {

JITCU_TRACE_INLINE_ ProfilerContext context_init(const ProfilerHostParams&, uint32_t, uint32_t, bool) { return {}; }
template <class Id_> JITCU_TRACE_INLINE_ void event_start(ProfilerContext&, Id_) {}
template <class Id_> JITCU_TRACE_INLINE_ void event_end(ProfilerContext&, Id_) {}
template <class Id_> JITCU_TRACE_INLINE_ void event_instant(ProfilerContext&, Id_) {}

}  // namespace jc::profiler

#endif
#endif
