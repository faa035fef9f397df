// Reads torch tensors straight from their TensorImpl. Built once per torch install, so that the
// dispatcher itself does not link against torch.
#include "torch_shim.h"

#include <c10/core/GradMode.h>
#include <c10/core/TensorImpl.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace {

// The dispatch keys of a plain dense tensor. Any other key, future ones too, means the slow route.
uint64_t plain_keys() {
  using namespace c10;
  DispatchKeySet keys{DispatchKey::Dense, DispatchKey::ADInplaceOrView, DispatchKey::AutogradFunctionality};
  for (uint8_t bit = 1; bit <= num_backends; ++bit)
    keys = keys | getAutocastRelatedKeySetFromBackend(static_cast<BackendComponent>(bit));
  return keys.raw_repr() | full_backend_mask;
}
const uint64_t unusual_keys = ~plain_keys();
const uint64_t mode_keys =
    c10::DispatchKeySet{c10::DispatchKey::Python, c10::DispatchKey::PreDispatch, c10::DispatchKey::Tracer}.raw_repr();

int read_tensor(void* pointer, int flags, TorchTensor* out) noexcept try {
  const bool written = flags & SHIM_WRITTEN;
  if (flags & SHIM_CHECK_MODES && c10::impl::tls_local_dispatch_key_set().included_.raw_repr() & mode_keys) return 0;
  auto* impl = static_cast<c10::TensorImpl*>(pointer);
  if (!impl || impl->key_set().raw_repr() & unusual_keys) return 0;
  c10::StorageImpl* storage = impl->unsafe_storage().unsafeGetStorageImpl();
  if (!storage) return 0;

  const auto shape = impl->sizes(), strides = impl->strides();
  const c10::Device device = impl->device();
  const caffe2::TypeMeta dtype = impl->dtype();
  out->data = nullptr;
  if (impl->numel()) {
    // Writing must first give a copy-on-write storage its own memory.
    auto* base = static_cast<const char*>(written ? storage->mutable_data() : storage->data());
    const int64_t itemsize = dtype.itemsize(), offset = impl->storage_offset();
    int64_t end = offset + 1;
    for (size_t dim = 0; dim < shape.size(); ++dim) end += (shape[dim] - 1) * strides[dim];
    if (!base || size_t(end * itemsize) > storage->nbytes()) return 0;
    out->data = const_cast<char*>(base) + offset * itemsize;
  }
  out->shape = shape.data();
  out->strides = strides.data();
  out->ndim = int32_t(shape.size());
  out->device_id = device.has_index() ? device.index() : 0;
  out->scalar_type = uint8_t(c10::typeMetaToScalarType(dtype));
  out->device_type = uint8_t(device.type());
  out->in_autograd = flags & (SHIM_WRITTEN | SHIM_ASK_AUTOGRAD) && impl->autograd_meta();
  out->needs_grad = out->in_autograd && impl->requires_grad() && c10::GradMode::is_enabled();
  return 1;
} catch (...) {
  return 0;
}

void bump_version(void* pointer) noexcept {
  auto* impl = static_cast<c10::TensorImpl*>(pointer);
  if (impl->version_counter().enabled()) impl->bump_version();
}

}  // namespace

extern "C" const TorchShim jitcu_torch_shim = {read_tensor, bump_version};
