"""What pyproject.toml cannot say: the packages, and the commit and date stamped into each build."""

import runpy
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

write_stamp = runpy.run_path(str(Path(__file__).parent / "adk_exec/build_info.py"))["write_stamp"]


class StampedBuild(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:  # A stamp would go stale at the next commit.
            write_stamp(Path(self.build_lib, "adk_exec"))


class StampedSdist(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        write_stamp(Path(base_dir, "adk_exec"))


setup(
    # launcher/ is installed as adk_exec.launcher, which automatic discovery cannot express.
    packages=[
        *find_packages(include=["adk_exec*"]),
        *(f"adk_exec.{name}" for name in find_packages(include=["launcher*"])),
    ],
    cmdclass={"build_py": StampedBuild, "sdist": StampedSdist},
)
