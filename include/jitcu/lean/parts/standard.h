// The standard and CUDA headers that sources count on torch's to bring. They take most of a build's
// time, so a unit gets those that its text may need: jitcu/_extension/mentions.py sets these macros.
#pragma once
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <optional>
#include <stdlib.h>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#if defined(JITCU_MENTIONS_STRINGS) || defined(JITCU_MENTIONS_STREAMS) || defined(JITCU_MENTIONS_LIBRARY)
#include <stdexcept>
#include <string>
#include <string_view>
#endif

#if defined(JITCU_MENTIONS_STREAMS) || defined(JITCU_MENTIONS_LIBRARY)
#include <iomanip>
#include <iostream>
#include <sstream>
#endif

#if defined(JITCU_MENTIONS_ALGORITHMS) || defined(JITCU_MENTIONS_LIBRARY)
#include <algorithm>
#include <array>
#include <numeric>
#endif

#if defined(JITCU_MENTIONS_COMPLEX) || defined(JITCU_MENTIONS_LIBRARY)
#include <complex>
#endif

#ifdef JITCU_MENTIONS_LIBRARY
#include <atomic>
#include <bitset>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <cinttypes>
#include <ctime>
#include <deque>
#include <fstream>
#include <functional>
#include <iterator>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <queue>
#include <random>
#include <set>
#include <thread>
#include <typeinfo>
#include <unistd.h>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#endif

#if defined(__CUDACC__) && (defined(JITCU_MENTIONS_HALF) || defined(JITCU_MENTIONS_BFLOAT16))
#include <cuda_fp16.h>
#endif
#if defined(__CUDACC__) && defined(JITCU_MENTIONS_BFLOAT16)
#include <cuda_bf16.h>
#endif
