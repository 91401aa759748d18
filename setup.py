"""Builds the Cython kernels as abi3 extensions. Metadata lives in pyproject.toml."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("src/fasttree")
SANITIZE = os.environ.get("FASTTREE_SANITIZE") == "1"
X86_64 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
# Unrolling speeds up these kernels' long loops, and slows down the others' short ones.
UNROLLED = ("bin", "groups", "lanes", "lists", "sorting")  # how their names start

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


class BuildKernels(build_ext):
    """Translates at build time, so that the sdist holds Cython sources and no C."""

    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()
        for extension in self.extensions:
            extension.sources = cythonize(
                extension,
                build_dir=self.build_temp,
                include_path=["src"],
                compiler_directives=DIRECTIVES,
            )[0].sources
            if self.compiler.compiler_type != "msvc":
                self.add_gcc_flags(extension)
        super().build_extensions()

    @staticmethod
    def add_gcc_flags(extension: Extension) -> None:
        # Fused multiply-adds would make scores, and so ties, depend on the processor.
        extension.extra_compile_args += ["-O3", "-ffp-contract=off", "-fno-math-errno"]
        # The kernels specialise their loops by calling inline functions with constants.
        extension.define_macros.append(("CYTHON_INLINE", "inline __attribute__((always_inline))"))
        if extension.name.rpartition(".")[2].startswith(UNROLLED):
            extension.extra_compile_args += ["-funroll-loops"]
        if X86_64 and extension.name.endswith("_avx2"):
            # Imported only after a processor check. Its arithmetic yields bounds, not scores.
            extension.extra_compile_args += ["-mavx2", "-mfma", "-ffp-contract=fast"]
        if SANITIZE:
            checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
            extension.extra_compile_args += [*checks, "-O1", "-g", "-fno-wrapv"]
            extension.extra_link_args += checks
        else:
            extension.extra_compile_args += ["-g0"]


def kernel(source: Path) -> Extension:
    shared = [path for kind in ("*.pxd", "*.pxi", "*.h") for path in PACKAGE.rglob(kind)]
    return Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [source.as_posix()],
        depends=sorted(path.as_posix() for path in shared),
        include_dirs=[(PACKAGE / "_kernels").as_posix()],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )


setup(
    ext_modules=[kernel(source) for source in sorted(PACKAGE.rglob("*.pyx"))],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
