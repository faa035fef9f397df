// Named scopes inside a kernel or a CPU thread, for jitcu.profiler.TraceSession. Without
// JC_ENABLE_PROFILER they compile to nothing. See docs/timelines.md.
//
//   __global__ void kernel(float* x, jc::TraceBuffer* trace) {
//     jc::Tracer tracer(trace);
//     JITCU_TRACE_SCOPE(tracer, "load");
#ifndef JITCU_TRACE_H
#define JITCU_TRACE_H

#include <jitcu/detail/trace_ring.h>

namespace jc {

// Room for the records of one block, in shared memory, or of one CPU thread.
template <unsigned Records_> struct TraceRings {
  static_assert(Records_ >= 32 && (Records_ & (Records_ - 1)) == 0, "TraceRings takes a power of two, from 32 up");
#if JITCU_TRACING_
  jitcu_detail::trace_::Record_ records_[Records_];
  // One for each warp, and padding to whole KiB. Dynamic shared memory comes after the rings, and
  // kernels count on its alignment for their swizzles.
  jitcu_detail::trace_::Anchor_ anchors_[!JITCU_TRACE_IN_GRID_ ? 1 : Records_ == 32 ? 32 : 64];
#endif
};

#if JITCU_TRACING_

// Records what a warp's first lane or a CPU thread does, and flushes that when it is destroyed.
// With a null buffer it keeps nothing.
class Tracer {
 public:
  template <unsigned Records_>
  JITCU_TRACE_INLINE_ Tracer(TraceBuffer* buffer_, TraceRings<Records_>& rings_)
      : ring_(buffer_, rings_.records_, Records_, rings_.anchors_) {}

#if JITCU_TRACE_IN_GRID_
  JITCU_TRACE_INLINE_ explicit Tracer(TraceBuffer* buffer_) : Tracer(buffer_, shared_()) {}
#else
  explicit Tracer(TraceBuffer* buffer_) : own_(buffer_), ring_(buffer_, own_.records_, own_.size_, &own_.anchor_) {}
#endif

  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  JITCU_TRACE_INLINE_ ~Tracer() { ring_.flush_(); }

  // A name is read at the flush, so it must outlive the tracer, as a literal does.
  JITCU_TRACE_INLINE_ void enter(const char* name_) { ring_.record_(Mark_::enter_, name_); }
  JITCU_TRACE_INLINE_ void exit(const char* name_) { ring_.record_(Mark_::exit_, name_); }
  JITCU_TRACE_INLINE_ void instant(const char* name_) { ring_.record_(Mark_::instant_, name_); }

 private:
  using Mark_ = jitcu_detail::trace_::Mark_;

#if JITCU_TRACE_IN_GRID_
  static JITCU_TRACE_INLINE_ TraceRings<1024>& shared_() {
    __shared__ TraceRings<1024> rings_;
    return rings_;
  }
#else
  // A ring on the heap, with as many records as the session keeps for one track.
  struct Heap_ {
    uint32_t size_ = 1;
    jitcu_detail::trace_::Record_* records_ = nullptr;
    jitcu_detail::trace_::Anchor_ anchor_;

    Heap_() = default;
    explicit Heap_(const TraceBuffer* buffer_) {
      if (buffer_ && buffer_->magic_ == jitcu_detail::trace_::buffer_magic_)
        while (size_ < buffer_->slot_records_) size_ *= 2;
      records_ = new jitcu_detail::trace_::Record_[size_];
    }
    ~Heap_() { delete[] records_; }
  } own_;
#endif
  jitcu_detail::trace_::Ring_<jitcu_detail::trace_::Platform_> ring_;
};

#else

class Tracer {
 public:
  template <unsigned Records_> JITCU_TRACE_INLINE_ Tracer(TraceBuffer*, TraceRings<Records_>&) {}
  JITCU_TRACE_INLINE_ explicit Tracer(TraceBuffer*) {}
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  JITCU_TRACE_INLINE_ void enter(const char*) {}
  JITCU_TRACE_INLINE_ void exit(const char*) {}
  JITCU_TRACE_INLINE_ void instant(const char*) {}
};

#endif

}  // namespace jc

// JITCU_TRACE_SCOPE(tracer, name) enters the name, and exits it at the end of the enclosing braces.
#if JITCU_TRACING_

namespace jitcu_detail::trace_ {

class Scope_ {
 public:
  JITCU_TRACE_INLINE_ Scope_(jc::Tracer& of_, const char* text_) : tracer_(of_), name_(text_) { tracer_.enter(name_); }
  JITCU_TRACE_INLINE_ ~Scope_() { tracer_.exit(name_); }

 private:
  jc::Tracer& tracer_;
  const char* name_;
};

}  // namespace jitcu_detail::trace_

#ifdef __COUNTER__
#define JITCU_TRACE_NUMBER_ __COUNTER__
#else  // NVRTC
#define JITCU_TRACE_NUMBER_ __LINE__
#endif
#define JITCU_TRACE_JOIN_(number_) jitcu_scope_##number_
#define JITCU_TRACE_VARIABLE_(number_) JITCU_TRACE_JOIN_(number_)
#define JITCU_TRACE_SCOPE(tracer_, ...) \
  const ::jitcu_detail::trace_::Scope_ JITCU_TRACE_VARIABLE_(JITCU_TRACE_NUMBER_)(tracer_, __VA_ARGS__)

#else
// No destructor is left, which could change how the compiler lays out the code.
#define JITCU_TRACE_SCOPE(tracer_, ...) (tracer_).enter(__VA_ARGS__)
#endif

#endif
