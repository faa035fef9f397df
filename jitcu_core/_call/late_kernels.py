"""Finds and binds the kernels that a module offers beyond those that its load built."""

import functools
from collections.abc import Iterable, Iterator, Mapping

from jitcu_core import _native
from jitcu_core._call.kernels import inherited_values, make_function, make_kernel
from jitcu_core._call.params import Category, CxxType, Form
from jitcu_core._call.templates import Instances, TemplateSignature, deciding_parameters
from jitcu_core._call.variables import ModuleVariables, Values
from jitcu_core._codegen import additions as code
from jitcu_core._codegen.declarators import QUALIFIERS, TYPE_WORDS
from jitcu_core._codegen.templates import InstanceName, Parameter, Template, split_instance_name
from jitcu_core._codegen.tokens import split_tokens
from jitcu_core._interface.backend import Backend, NativeKernel
from jitcu_core._load.additions import Additions
from jitcu_core._load.kinds import KERNELS
from jitcu_core._load.loader import Loaded
from jitcu_core._request.defines import cxx_type_of
from jitcu_core._request.request import Addition
from jitcu_core._request.specs import is_cxx_name
from jitcu_core._system.tracing import hide_from_tracing

_FORMS = {"pointer": Form.POINTER, "view": Form.VIEW, "value": Form.VALUE}


class Family:
    """An opened module with its later builds. All loads that find that module share it."""

    def __init__(self, loaded: Loaded, backend: Backend) -> None:
        assert loaded.library
        self.additions = Additions(loaded, backend)
        exports = zip(loaded.entry.record.exports, loaded.library.opened, strict=True)
        self.natives: dict[str, NativeKernel] = {e.name: native for e, native in exports if native}
        self.variables = ModuleVariables(self.additions, self.natives)
        self.bindings: dict[tuple[bool, bool], LateKernels] = {}
        # Names the module in other processes too, where a pack's build may have another folder.
        self.key = loaded.packed.row.bundle if loaded.packed else loaded.entry.folder
        self.variables.restore(inherited_values.get(self.key, {}))


_families: dict[str, Family] = {}  # by the entry's folder


def written_values() -> dict[str, Values]:
    """Returns what the host has written to the variables of all modules."""
    families = list(_families.values())
    return {each.key: values for each in families if (values := each.variables.written_values())}


def inherit_values(values: Mapping[str, Values]) -> None:
    """Gives another process's `written_values` to the same modules here, and to those loaded later."""
    inherited_values.update(values)
    for family in list(_families.values()):
        family.variables.restore(values.get(family.key, {}))


def late_kernels_of(
    loaded: Loaded,
    backend: Backend,
    library: object,
    kernels: Mapping[str, _native.Kernel],
    strict: bool,
    release_gil: bool,
) -> "LateKernels":
    """`kernels` are those that the load bound, and `library` holds them."""
    folder, rules = loaded.entry.folder, (strict, release_gil)
    family = _families.get(folder) or _families.setdefault(folder, Family(loaded, backend))
    if loaded.attachments:
        family.additions.adopt(loaded.attachments)
    return family.bindings.setdefault(rules, LateKernels(family, library, kernels, rules))


class LateKernels:
    """A family's templates and later instances, bound with one choice of `strict` and `release_gil`."""

    def __init__(
        self,
        family: Family,
        library: object,
        loaded: Mapping[str, _native.Kernel],
        rules: tuple[bool, bool],
    ) -> None:
        self.family, self._additions = family, family.additions
        self._library, self._loaded, self._rules = library, loaded, rules
        self._elements = KERNELS.element_types(self._additions.backend)
        self._found: dict[str, _native.Kernel] = {}
        self._bound: dict[tuple[str, str], _native.Kernel] = {}  # by label and name

    def names(self) -> list[str]:
        """The templates that count among the module's names."""
        if (named := self._additions.kernel_names) is None:
            return [name for name in self._additions.templates if name not in self._loaded]
        return [n for n in named if n not in self._loaded and self._additions.template(n)]

    def declarations(self) -> Iterator[str]:
        """Those of the templates among the names. Nothing is built for them."""
        for name in self.names():
            if kernel := self.find(name):
                yield str(kernel._signature)
            elif template := self._additions.template(name):
                why = template.obstacle
                yield f"template <{template.header}> {name}(...) {why}, so name its instance"

    def find(self, name: str) -> _native.Kernel | None:
        """A template, or an instance, which is built if need be. None if the name can be neither."""
        if name not in self._found:
            if not (kernel := self._look_up(name)):
                return None
            self._found.setdefault(name, kernel)
        return self._found[name]

    def why_not_inferred(self, name: str) -> str:
        """For a name that `find` did not find. It is "" unless the name is a template's."""
        if not (template := self._additions.template(name)) or not (why := template.obstacle):
            return ""
        return (
            f"The template {name} {why}, so jitcu cannot infer its arguments. Name the instance, as "
            f'in mod["{template.full_name}<float>"].'
        )

    def _look_up(self, name: str) -> _native.Kernel | None:
        if not is_cxx_name(name):
            return None
        parts = split_instance_name(name)
        template = self._additions.template(parts.template) if parts else None
        if parts and "<" in name:
            for other, kernel in self._loaded.items():
                if "<" in other and self._resolved(other) == self._resolved(name):
                    return kernel
        if parts and template:
            given = parts.arguments
            is_partial = "<" not in name or deciding_parameters(template, len(given))
            if is_partial and not template.obstacle:
                return self._bind_template(name, template, given)
        if "<" not in name:
            return None
        found = self._resolved(name)
        if found and template:
            built = self._additions.labels()
            for same in code.inferred_equals(template, found.arguments, self._elements):
                if same.label in built:
                    return self._bind(same, name, template)
        spelt = f"{found.template}<{', '.join(found.arguments)}>" if found else name
        return self._bind(code.named_instance(spelt, self._elements), name, template)

    def _resolved(self, name: str) -> InstanceName | None:
        """The parts of a name, in the same spelling however it is spaced or qualified."""
        parts = split_instance_name(name)
        template = parts and self._additions.template(parts.template)
        return parts._replace(template=template.full_name) if parts and template else parts

    def _bind_template(
        self, name: str, template: Template, given: tuple[str, ...]
    ) -> _native.Kernel:
        instances = Instances(
            functools.partial(self._infer, name, template, given),
            functools.partial(self._outline, name, template, given),
        )
        signature = TemplateSignature(
            name, template, len(given), self._additions.backend, instances
        )
        signature.library = self._library
        hide_from_tracing(TemplateSignature.choose)
        function = make_function(signature, signature.params, *self._rules)
        return _native.template_kernel(function, tuple(signature.deciding))

    def _infer(
        self, name: str, template: Template, given: tuple[str, ...], offer: code.Offer
    ) -> _native.Kernel:
        """An instance that was built by its name serves too, so that none is built twice."""
        fits = functools.partial(self._is_instance_for, template, len(given), offer)
        for other, arguments in self._instances_among(self._loaded, template, given):
            if fits(arguments, self.family.natives[other]):
                return self._loaded[other]
        addition = code.inferred_instance(template, given, offer, self._elements)
        if addition.label not in (built := self._additions.labels()):
            for other, arguments in self._instances_among(built, template, given):
                named = code.named_instance(other, self._elements)
                if fits(arguments, self._open(self._additions.get(named), named)):
                    return self._bind(named, name, template)
        return self._bind(addition, name, template)

    def _outline(self, name: str, template: Template, given: tuple[str, ...]) -> _native.Kernel:
        for other, _ in self._instances_among(self._loaded, template, given):
            return self._loaded[other]
        addition = code.outline(template, given, self._elements)
        if not self._additions.can_get(addition):  # any instance will do
            built, start = self._additions.labels(), f"{code.instance_name(template, given)} with "
            labels = [each for each in built if each.startswith(start)]
            labels += [each for each, _ in self._instances_among(built, template, given)]
            addition = addition._replace(label=next(iter(labels), addition.label))
        loaded = self._additions.get(addition, is_probe=True)
        return self._make(self._open(loaded, addition), name, template)

    def _instances_among(
        self, names: Iterable[str], template: Template, given: tuple[str, ...]
    ) -> list[tuple[str, tuple[str, ...]]]:
        """The names of instances that start with the given arguments, each with all of its own."""
        return [
            (name, parts.arguments)
            for name in names
            if (parts := self._resolved(name))
            and (parts.template, parts.arguments[: len(given)]) == (template.full_name, given)
        ]

    def _is_instance_for(
        self,
        template: Template,
        given: int,
        offer: code.Offer,
        arguments: tuple[str, ...],
        instance: NativeKernel,
    ) -> bool:
        """Whether inference would give this instance: the arrays decide all that its name says."""
        spelt = {each.name for each in template.template_parameters()[given : len(arguments)]}
        parameters, types = template.parameters(), instance.types
        if offer.others or len(types) != len(parameters) or spelt - {*offer.types, *offer.ranks}:
            return False
        if QUALIFIERS.intersection(split_tokens(" ".join(arguments[given:]))):
            return False
        wanted = {n: (cxx_type_of(d, self._elements) or ("",))[0] for n, d in offer.types.items()}
        has: dict[str, object] = {}
        for parameter, described in zip(parameters, types, strict=True):
            cxx = CxxType(*described)
            has |= {parameter.element: _plain_element(parameter, cxx), parameter.rank: cxx.rank}
        return all(has.get(key) == value for key, value in (wanted | offer.ranks).items())

    def _bind(self, addition: Addition, name: str, template: Template | None) -> _native.Kernel:
        if (key := (addition.label, name)) not in self._bound:
            loaded = self._additions.get(addition)
            native = self._open(loaded, addition)
            kernel = self._make(native, name, template)
            kernel._signature.late_entry = loaded.entry
            self.family.variables.admit(addition.label, native)
            self._bound.setdefault(key, kernel)
        return self._bound[key]

    def _open(self, loaded: Loaded, addition: Addition) -> NativeKernel:
        assert loaded.library
        native: NativeKernel | None = loaded.library.opened[0]
        if native is None:
            raise TypeError(f"{addition.label} cannot be bound: it is not a kernel.")
        return native

    def _make(self, native: NativeKernel, name: str, template: Template | None) -> _native.Kernel:
        is_known = template and not template.is_overloaded
        names, doubt = (
            (template.parameter_names, template.doubt) if template and is_known else ((), "unseen")
        )
        kernel = make_kernel(name, names, doubt, native, self._additions.backend, *self._rules)
        kernel._signature.library = self._library
        return kernel


def _plain_element(parameter: Parameter, cxx: CxxType) -> str | None:
    """The T of an instance's parameter, or None if it is an enum, a pointer or const.

    Those are described like the type that a dtype stands for, and are other instances.
    """
    is_integer = cxx.category in (Category.SIGNED, Category.UNSIGNED)
    is_enum = is_integer and not TYPE_WORDS.issuperset(cxx.spelling.split())
    adds_const = cxx.const and "const" not in split_tokens(parameter.text)
    return None if is_enum or adds_const or cxx.form != _FORMS.get(parameter.form) else cxx.element
