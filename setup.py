"""Builds the Cython kernels as abi3 extensions. Metadata lives in pyproject.toml."""

import os
import runpy
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("src/fasttree")
VECTORS = PACKAGE / "_kernels" / "vectors"
VECTORISED = LANES, SPLITTER = VECTORS / "lanes.pyx", PACKAGE / "_splitter.pyx"
INSTRUCTION_SETS = runpy.run_path(str(VECTORS / "instruction_sets.py"))["INSTRUCTION_SETS"]
SANITIZE = os.environ.get("FASTTREE_SANITIZE") == "1"
X86_64 = sysconfig.get_platform().endswith(("x86_64", "amd64"))

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "show_performance_hints": not SANITIZE,  # each bounds check would draw one
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
    "autotestdict": False,
}
# Unrolling speeds up these kernels' long loops over rows, and slows down those of small nodes.
UNROLLED = {"prepared", "sorting", *(each.name for each in INSTRUCTION_SETS)}
FEATURES = {each.name: each.features for each in INSTRUCTION_SETS}


class BuildKernels(build_ext):
    """Translates at build time, so that the sdist holds Cython sources and no C."""

    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()
        has_gcc_flags = self.compiler.compiler_type != "msvc"
        has_features = X86_64 and has_gcc_flags
        self.extensions = [each for each in self.extensions if has_features or not needs(each)]
        for kernel in self.extensions:
            kernel.sources = cythonize(
                kernel,
                build_dir=str(Path(self.build_temp, kernel.name)),
                include_path=["src"],
                compiler_directives=DIRECTIVES,
            )[0].sources
            kernel.define_macros.append(("FT_RUNNABLE", runnable_sets() if has_features else "1"))
            if has_gcc_flags:
                add_gcc_flags(kernel)
        super().build_extensions()


def short_name(kernel: Extension) -> str:
    return kernel.name.rpartition(".")[2]


def needs(kernel: Extension) -> tuple[str, ...]:
    """The features that a kernel needs of the processor."""
    return FEATURES.get(short_name(kernel).removesuffix("_splitter"), ())


def runnable_sets() -> str:
    """A C expression with a bit for each instruction set that the processor runs."""
    checks = (
        " && ".join(["1", *(f'__builtin_cpu_supports("{name}")' for name in each.features)])
        for each in INSTRUCTION_SETS
    )
    return "(" + " | ".join(f"({check}) << {place}" for place, check in enumerate(checks)) + ")"


def add_gcc_flags(kernel: Extension) -> None:
    """GCC's flags, which Clang takes too."""
    # Fused multiply-adds would make scores, and so ties, depend on the processor. The screens
    # for a particular instruction set yield bounds, not scores, and may fuse.
    contraction = "fast" if needs(kernel) and short_name(kernel) in FEATURES else "off"
    flags = ["-O3", f"-ffp-contract={contraction}", "-fno-math-errno", "-Wno-unused"]
    flags += ["-falign-loops=32"]  # or a short loop's speed depends on where it happens to lie
    flags += [f"-m{feature}" for feature in needs(kernel)]
    flags += ["-funroll-loops"] if short_name(kernel) in UNROLLED else []
    # The kernels specialise their loops by calling inline functions with constants.
    kernel.define_macros.append(("CYTHON_INLINE", "inline __attribute__((always_inline))"))
    if SANITIZE:
        checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        kernel.extra_compile_args += [*flags, *checks, "-O1", "-g", "-fno-wrapv"]
        kernel.extra_link_args += checks
    else:
        kernel.extra_compile_args += [*flags, "-g0"]


def extension(source: Path, module: Path, **macros: str) -> Extension:
    shared = [path for kind in ("*.pxd", "*.pxi", "*.h") for path in PACKAGE.rglob(kind)]
    macros["FT_MAX_LANES"] = str(max(each.lanes for each in INSTRUCTION_SETS))
    return Extension(
        ".".join(module.relative_to("src").parts),
        [source.as_posix()],
        depends=sorted(path.as_posix() for path in shared),
        include_dirs=[VECTORS.as_posix()],
        define_macros=[("Py_LIMITED_API", "0x030E0000"), *macros.items()],
        py_limited_api=True,
    )


def kernels() -> list[Extension]:
    """The engine comes first: it is the largest, and the others compile beside it.

    Two sources are built for each instruction set. The portable `_splitter` keeps its own name.
    """
    sources = sorted(PACKAGE.rglob("*.pyx"), key=lambda path: (len(path.parts), path))
    found = [extension(each, each.with_suffix("")) for each in sources if each not in VECTORISED]
    for name, lanes, features in INSTRUCTION_SETS:
        macros = {"FT_SET_LANES": str(lanes), "FT_SET_HEADER": f'"{name}.h"'}
        splitter = VECTORS / f"{name}_splitter" if features else SPLITTER.with_suffix("")
        found.append(extension(LANES, VECTORS / name, **macros))
        found.append(extension(SPLITTER, splitter, **macros))
    return found


setup(
    ext_modules=kernels(),
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp314"}},
)
