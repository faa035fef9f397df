// dbg(expr...) prints the place, text, value and type of each expression to stderr, and returns
// the last value. Host code only. Define DBG_MACRO_DISABLE to silence it.
#ifndef JITCU_DBG_H
#define JITCU_DBG_H

#include <algorithm>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace jitcu_detail {

template <class Type_> std::string_view type_name_() {
  const std::string_view text_ = __PRETTY_FUNCTION__;
  const auto start_ = text_.find("Type_ = ") + 8;
  return text_.substr(start_, std::min(text_.find(';', start_), text_.size() - 1) - start_);
}

// Overloads of show_ are tried from the highest Try_ down.
template <int Level_> struct Try_ : Try_<Level_ - 1> {};
template <> struct Try_<0> {};

struct Printer_ {
  std::ostringstream out_;

  template <class Value_> void print_(const Value_& value_) {
    if constexpr (std::is_same_v<Value_, bool>) {
      out_ << (value_ ? "true" : "false");
    } else if constexpr (std::is_same_v<Value_, char>) {
      out_ << '\'' << value_ << '\'';
    } else if constexpr (std::is_integral_v<Value_>) {
      out_ << +value_;
    } else if constexpr (std::is_null_pointer_v<Value_>) {
      out_ << "nullptr";
    } else if constexpr (std::is_convertible_v<const Value_&, std::string_view>) {
      if constexpr (std::is_pointer_v<Value_>) {
        if (!value_) return print_(nullptr);
      }
      out_ << '"' << std::string_view(value_) << '"';
    } else if constexpr (std::is_pointer_v<Value_>) {
      out_ << (const void*)value_;
    } else if constexpr (std::is_array_v<Value_>) {
      show_(value_, Try_<3>{});  // a stream would print its address
    } else {
      show_(value_, Try_<4>{});
    }
  }

  template <class Value_> auto show_(const Value_& value_, Try_<4>) -> decltype(void(out_ << value_)) {
    out_ << value_;
  }

  template <class Value_> auto show_(const Value_& value_, Try_<3>) -> decltype(void(std::begin(value_))) {
    const char* gap_ = "";
    out_ << '{';
    for (const auto& item_ : value_) out_ << gap_, print_(item_), gap_ = ", ";
    out_ << '}';
  }

  template <class Value_> auto show_(const Value_& value_, Try_<2>) -> decltype(void(std::tuple_size<Value_>::value)) {
    [[maybe_unused]] const char* gap_ = "";
    out_ << '{';
    std::apply([&](const auto&... item_) { ((out_ << gap_, print_(item_), gap_ = ", "), ...); }, value_);
    out_ << '}';
  }

  template <class Value_>
  auto show_(const Value_& value_, Try_<1>) -> decltype(void(value_.has_value()), void(*value_)) {
    if (value_.has_value()) print_(*value_);
    else out_ << "nullopt";
  }

  template <class Value_> void show_(const Value_& value_, Try_<0>) {
    if constexpr (std::is_enum_v<Value_>) out_ << +std::underlying_type_t<Value_>(value_);
    else out_ << "<no operator<<>";
  }
};

// Splits the macro's text at the commas between expressions. A '<' may open template arguments or
// compare, so it counts as a bracket only when asked.
inline std::vector<std::string_view> split_expressions_(std::string_view text_, bool angles_) {
  std::vector<std::string_view> parts_;
  std::size_t start_ = 0;
  int depth_ = 0;
  char quote_ = 0;
  for (std::size_t at_ = 0; at_ < text_.size(); ++at_) {
    const char c_ = text_[at_];
    if (quote_) {
      if (c_ == '\\') ++at_;
      else if (c_ == quote_) quote_ = 0;
    } else if (c_ == '"' || c_ == '\'') {
      quote_ = c_;
    } else if (c_ == '(' || c_ == '[' || c_ == '{' || (angles_ && c_ == '<')) {
      ++depth_;
    } else if (c_ == ')' || c_ == ']' || c_ == '}' || (angles_ && c_ == '>' && depth_)) {
      --depth_;
    } else if (c_ == ',' && !depth_) {
      parts_.push_back(text_.substr(start_, at_ - start_));
      start_ = text_.find_first_not_of(' ', at_ + 1);
    }
  }
  parts_.push_back(text_.substr(start_));
  return parts_;
}

// Built with braces, so that the expressions are evaluated left to right.
template <class... Values_> struct Inspected_ {
  std::tuple<Values_&&...> values_;
  Inspected_(Values_&&... given_) : values_(std::forward<Values_>(given_)...) {}

  decltype(auto) report_([[maybe_unused]] std::string_view file_, [[maybe_unused]] int line_,
                         [[maybe_unused]] const char* function_, [[maybe_unused]] std::string_view text_) {
#ifndef DBG_MACRO_DISABLE
    auto names_ = split_expressions_(text_, false);
    if (names_.size() != sizeof...(Values_)) names_ = split_expressions_(text_, true);
    if (names_.size() != sizeof...(Values_)) names_.assign(sizeof...(Values_), text_);
    Printer_ printer_;
    auto name_ = names_.begin();
    const auto line_for_ = [&](const auto& value_, std::string_view type_) {
      printer_.out_ << '[' << file_.substr(file_.rfind('/') + 1) << ':' << line_ << " (" << function_ << ")] "
                    << *name_++ << " = ";
      printer_.print_(value_);
      printer_.out_ << " (" << type_ << ")\n";
    };
    std::apply([&](const auto&... value_) { (line_for_(value_, type_name_<std::remove_reference_t<Values_>>()), ...); },
               values_);
    std::fputs(printer_.out_.str().c_str(), stderr);  // one write, so threads do not interleave
#endif
    return std::get<sizeof...(Values_) - 1>(std::move(values_));
  }
};
template <class... Values_> Inspected_(Values_&&...) -> Inspected_<Values_...>;

}  // namespace jitcu_detail

#define dbg(...) (::jitcu_detail::Inspected_{__VA_ARGS__}.report_(__FILE__, __LINE__, __func__, #__VA_ARGS__))

#endif
