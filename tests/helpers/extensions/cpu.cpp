// One translation unit, since each takes most of a minute against torch's headers.
#include "autograd.h"
#include "bindings.h"
#include "checks.h"
#include "dispatch.h"
#include "elements.h"
#include "library.h"
#include "metadata.h"
#include "numbers.h"
#include "operators.h"
#include "options.h"

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  add_autograd_cases();
  add_checks_cases();
  add_dispatch_cases();
  add_elements_cases();
  add_metadata_cases();
  add_numbers_cases();
  add_operators_cases();
  add_options_cases();
  bind_cases(m);
  add_bindings(m);
}
