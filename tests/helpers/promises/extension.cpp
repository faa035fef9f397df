// The source of the stored torch extension. It uses each tag of the ABI, and each kind of operation.
#include <torch/extension.h>
using torch::Tensor;

struct Square : torch::autograd::Function<Square> {
  static Tensor forward(torch::autograd::AutogradContext* context, Tensor x) {
    context->save_for_backward({x});
    return x * x;
  }
  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context, std::vector<Tensor> gradients) {
    return {2 * context->get_saved_variables()[0] * gradients[0]};
  }
};

Tensor shifted(const Tensor& x, double by) {
  TORCH_CHECK_VALUE(x.dim() == 1, "not a vector: ", x.sizes());
  Tensor y = torch::empty({x.size(0)}, x.options());
  for (int i = 0; i < x.size(0); ++i) y.data_ptr<float>()[i] = x.data_ptr<float>()[i * x.stride(0)] + by;
  return y;
}

TORCH_LIBRARY(stored_extension, m) { m.def("shifted(Tensor x, float by=1) -> Tensor", shifted); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.attr("answer") = 42;
  m.def("shifted", shifted, "Adds a number.", py::arg("x"), py::arg("by") = 0.5,
        py::call_guard<py::gil_scoped_release>());
  m.def("square", [](Tensor x) { return Square::apply(x); });
  m.def("same", [](bool a, uint64_t b, std::string c, at::ScalarType d, at::Device e, at::MemoryFormat f,
                   at::IntArrayRef g, std::optional<int> h) { return std::make_tuple(a, b, c, d, e, f, g, h); });
  m.def("mixed", [](Tensor x) {
    static float numbers[] = {5, 6};
    Tensor y = torch::cat({1 - x, torch::from_blob(numbers, {2}), torch::tensor({7.0})});
    y.index_put_({0}, y.index({torch::indexing::Slice(1)}).sum().item());
    return y;
  });
}
