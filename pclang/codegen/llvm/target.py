"""A CPU to compile for, and IR to object code."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from llvmlite import binding

from pclang.errors import PclangError

VectorUnit = Literal["avx512", "avx2", "portable"]

# The x86-64 levels of the psABI, best first, with the features that each adds to the next.
X86_LEVELS: dict[str, tuple[str, ...]] = {
    "x86-64-v4": ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
    "x86-64-v2": ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"),
    "x86-64": (),
}
_UNITS: dict[str, VectorUnit] = {"x86-64-v4": "avx512", "x86-64-v3": "avx2"}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    unit: VectorUnit
    code_model: Literal["small", "large"] = "small"
    """Code of the "small" model reaches its constants only if they are within 2 GiB of it."""
    favours_size: bool = False

    def machine(self) -> Any:
        """A new one each time, since LLVM's may not be shared between threads."""
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        if self.triple != binding.get_process_triple():  # The others take milliseconds to set up.
            binding.initialize_all_targets()
            binding.initialize_all_asmprinters()
        target = binding.Target.from_triple(self.triple)
        return target.create_target_machine(
            self.cpu, self.features, opt=2, reloc="pic", codemodel=self.code_model
        )

    def compile(self, module: str, assembly: bool = False) -> bytes:
        """The object code of a module's IR."""
        machine = self.machine()
        parsed = binding.parse_assembly(module, context=binding.create_context())
        parsed.triple, parsed.data_layout = self.triple, str(machine.target_data)
        parsed.verify()
        # Kernels arrive vectorised and unrolled, so the full pipeline would only cost time.
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        if self.favours_size:
            for function in parsed.functions:
                function.add_function_attribute("minsize")
                function.add_function_attribute("optsize")
            passes.add_instruction_combine_pass()
            passes.add_new_gvn_pass()
        passes.add_simplify_cfg_pass()
        passes.add_dead_code_elimination_pass()
        if self.favours_size:
            passes.add_merge_functions_pass()  # Tiers and queries have many instructions in common.
        passes.run(parsed, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
        return bytes(machine.emit_assembly(parsed).encode() if assembly else machine.emit_object(parsed))


def x86_level(triple: str, level: str) -> Target:
    return Target(triple, level, "", _UNITS.get(level, "portable"))


@cache
def host_levels() -> list[str]:
    """The x86-64 levels that this CPU and its operating system support, best first."""
    if not binding.get_process_triple().startswith("x86_64"):
        return []
    features = binding.get_host_cpu_features()
    levels = list(X86_LEVELS)
    complete = [all(features.get(name) for name in X86_LEVELS[level]) for level in levels]
    return [level for position, level in enumerate(levels) if all(complete[position:])]


@cache
def _native() -> Target:
    unit = _UNITS.get(host_levels()[0], "portable") if host_levels() else "portable"
    features = binding.get_host_cpu_features().flatten()
    return Target(binding.get_process_triple(), binding.get_host_cpu_name(), features, unit)


def host() -> Target:
    """This CPU, or the lesser one that `PCLANG_CPU` names."""
    level = os.environ.get("PCLANG_CPU") or "native"
    if level == "native":
        return _native()
    if level not in host_levels():
        raise PclangError(
            f"PCLANG_CPU is {level!r}, but this CPU runs {', '.join(['native', *host_levels()])}"
        )
    return x86_level(binding.get_process_triple(), level)
