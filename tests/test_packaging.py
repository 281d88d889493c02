import subprocess
import sys
import zipfile

from builders import ROOT


def test_the_wheel_holds_every_file_of_the_three_packages_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    packages = [ROOT / "relax_core", ROOT / "producer/relax_producer", ROOT / "worker/relax_worker"]
    files = [
        (package, path) for package in packages for path in package.rglob("*.*") if "__pycache__" not in path.parts
    ]
    assert packed == {path.relative_to(package.parent).as_posix() for package, path in files}
