"""Prints what it takes to build an extension against the package's own libcmbuffer."""

import argparse
from pathlib import Path

package = Path(__file__).resolve().parent
library = next(package.glob("libcmbuffer.so.*"))
answers = {
    "--cflags": f"-I{package / 'include'}",
    "--libs": f"{library} -Wl,-rpath,{package}",
    "--fortran-module": str(package / "cmbuffer.f90"),
    "--fortran-arrays": str(package / "cmbuffer_arrays.f90"),
}

parser = argparse.ArgumentParser(prog="python -m cmbuffer", description=__doc__)
for option, answer in answers.items():
    parser.add_argument(option, dest="answers", action="append_const", const=answer)
print(*parser.parse_args().answers or parser.error("name at least one option"))
