// The dispatch macros, each of which the tests call with every dtype.
#pragma once

#include <ATen/AccumulateType.h>
#include <ATen/OpMathType.h>

#include "cases.h"

template <class T> std::string accumulators() {
  return type_name<T>() + " " + type_name<at::acc_type<T, true>>() + " " + type_name<at::acc_type<T, false>>() + " " +
         type_name<at::opmath_type<T>>();
}

inline void add_dispatch_cases() {
  RETURNS(AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "op", [&] { return type_name<scalar_t>(); }));
  RETURNS(AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "op", ([&] { return type_name<scalar_t>(); })));
  RETURNS(AT_DISPATCH_FLOATING_TYPES_AND(at::kBFloat16, x.scalar_type(), "op", [&] { return type_name<scalar_t>(); }));
  RETURNS(AT_DISPATCH_FLOATING_TYPES_AND2(at::ScalarType::Half, at::ScalarType::BFloat16, x.scalar_type(), "op",
                                          [&] { return type_name<scalar_t>(); }));
  RETURNS(AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(x.scalar_type(), "op", [&] { return accumulators<scalar_t>(); }));
  RETURNS(AT_DISPATCH_ALL_TYPES(x.scalar_type(), "op", [&] { return type_name<scalar_t>(); }));
  RETURNS(AT_DISPATCH_ALL_TYPES_AND(at::kHalf, x.scalar_type(), "op", [&] { return type_name<scalar_t>(); }));
  RETURNS(AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBool, x.scalar_type(), "op", [&] { return sizeof(scalar_t); }));
  RETURNS(AT_DISPATCH_ALL_TYPES_AND3(at::kHalf, at::kBFloat16, at::kBool, x.scalar_type(), "op",
                                     [&] { return accumulators<scalar_t>(); }));
  RETURNS(AT_DISPATCH_ALL_TYPES_AND_COMPLEX(x.scalar_type(), "op", [&] { return type_name<scalar_t>(); }));
  RETURNS(AT_DISPATCH_SWITCH(x.scalar_type(), "op", AT_DISPATCH_CASE(at::kFloat, [&] {
                               return type_name<scalar_t>();
                             }) AT_DISPATCH_CASE(at::kByte, [&] { return "byte " + type_name<scalar_t>(); })));
  RETURNS(AT_DISPATCH_SWITCH(x.scalar_type(), "op", AT_DISPATCH_CASE_FLOATING_TYPES([&] { return sizeof(scalar_t); })));
  RAISES(RuntimeError, AT_DISPATCH_INTEGRAL_TYPES(x.scalar_type(), "op", [&] { y.fill_(sizeof(scalar_t)); }));
  RAISES(RuntimeError, AT_DISPATCH_INDEX_TYPES(x.scalar_type(), "op", [&] { y.fill_(sizeof(index_t)); }));
  RAISES(RuntimeError, AT_DISPATCH_REDUCED_FLOATING_TYPES(x.scalar_type(), "op", [&] {}));
  RAISES(RuntimeError, AT_DISPATCH_COMPLEX_TYPES(x.scalar_type(), "op", [&] {}));
}
