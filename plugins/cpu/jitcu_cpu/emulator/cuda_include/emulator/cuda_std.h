// On the CPU, cuda::std is the C++ standard library itself.
#pragma once
namespace std {}
namespace cuda::std {
using namespace ::std;
}
