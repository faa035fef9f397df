// What the stand-in bisheng puts before every source. Blocks run on the CPU, one after another.
#define __global__
#define __aicore__
#define __gm__
#if defined(__NPU_HOST__) || defined(__NPU_DEVICE__)
#define __vector__
#define __cube__
#define __mix__(cube, vector)
#endif

typedef __fp16 half;
namespace bisheng {
struct __BISHENG_BUILTIN_TYPE_PROXY_BFloat16 {
  __BISHENG_BUILTIN_TYPE_PROXY_BFloat16(const __BISHENG_BUILTIN_TYPE_PROXY_BFloat16&) = delete;
  char storage[2];
};
}  // namespace bisheng
typedef bisheng::__BISHENG_BUILTIN_TYPE_PROXY_BFloat16 bfloat16_t;

extern "C" int fake_launch(unsigned blocks, void* stream);

// `kernel<<<blocks, nullptr, stream>>>(args)` is rewritten to `kernel * Launch(...)(args)`.
namespace stand_in {

inline thread_local unsigned block, blocks;

template <class Run> struct Call {
  Run run;
};

template <class Kernel, class Run> void operator*(Kernel* kernel, Call<Run> call) { call.run(kernel); }

struct Launch {
  unsigned count;
  void* stream;
  Launch(unsigned count, void*, void* stream) : count(count), stream(stream) {}

  template <class... Args> auto operator()(Args... args) const {
    auto run = [*this, args...](auto* kernel) {
      if (fake_launch(count, stream)) return;
      for (block = 0, blocks = count; block < count; ++block) kernel(args...);
    };
    return Call<decltype(run)>{run};
  }
};

}  // namespace stand_in
