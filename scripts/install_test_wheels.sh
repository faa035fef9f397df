#!/bin/sh
# Usage: scripts/install_test_wheels.sh PYTHON
# Adds the small optional wheels that most skipped tests want. Whatever is installed keeps its
# version, so a wheel that clashes with torch's, or that this platform lacks, is left out.
set -eu
python=$1
installed=$(mktemp)
trap 'rm -f "$installed"' EXIT
"$python" -m pip list --format=freeze >"$installed"

add() {
  "$python" -m pip install --quiet --only-binary :all: --constraint "$installed" \
    --constraint "$(dirname "$0")/../constraints.txt" "$@" ||
    echo "Could not install $*. Some tests may be skipped."
}

add "cuda-toolkit[nvrtc,cudart,crt,cccl]==13.0.*"
add nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm
add --no-deps nvidia-cutlass # only its headers are used
add perfetto                 # it reads the traces back
