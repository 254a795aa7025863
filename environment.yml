# The SYCL toolchain. Python packages are listed in pyproject.toml.
name: voxlens
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - dpcpp_linux-64=2025.3.2  # icpx; dpctl 0.21 and dpnp 0.19 use the same runtime
  - gxx_linux-64=12          # newer ones are beyond what nvcc 13 supports
  - sysroot_linux-64=2.28
  - cmake>=3.26
  - ninja
  # Open3D's wheel links against these.
  - libusb
  - libegl
  - libgl
