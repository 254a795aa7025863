# One kernel source, built as up to three extension modules: _host, _sycl and _cuda.
cmake_minimum_required(VERSION 3.26)
project(voxlens LANGUAGES CXX)

include(CheckCXXSourceRuns)
include(CheckLanguage)

set(VOXLENS_HOST ON CACHE BOOL "Build for plain CPU threads")
set(VOXLENS_SYCL AUTO CACHE STRING "ON, OFF, or AUTO: where the compiler is icpx")
set(VOXLENS_CUDA AUTO CACHE STRING "ON, OFF, or AUTO: where there is nvcc")
set(VOXLENS_SANITIZE OFF CACHE BOOL "Address and undefined-behaviour sanitizers in the host build")
set(VOXLENS_WERROR OFF CACHE BOOL "Fail on any warning of -Wall -Wextra")
set(VOXLENS_TEST_BUILD OFF CACHE BOOL "Compile the GPU schedule for the SYCL CPU device ahead of time")
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx2\"); }" BUILDER_HAS_AVX2)
set(VOXLENS_AVX2 ${BUILDER_HAS_AVX2} CACHE BOOL "Use AVX2, which the module then needs")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(CONCEPTS analysis neighbors hash reduce primitives voxel mapping survey volume view)
file(GLOB BINDINGS CONFIGURE_DEPENDS bindings/*.cpp)

# Results must round alike on every device: no fused multiply-add, no reordering.
set(EXACT_MATH -ffp-contract=off -fno-math-errno)
if(CMAKE_CXX_COMPILER_ID STREQUAL IntelLLVM)
  list(PREPEND EXACT_MATH -fp-model=precise)
  list(APPEND EXACT_MATH -Wno-overriding-option)
endif()

# A wheel for the stable ABI leaves all that depends on Python's version to nanobind's own package.
if(SKBUILD_SABI_VERSION)
  set(BINDING_MODE BACKEND_MODULE nanobind_backend)
endif()

# Defines the targets _<backend> and <backend>_kernels. Vendor headers take longer to parse than
# the kernels do, so each concept is one translation unit, and the bindings include none of them.
function(add_backend backend)
  string(TOUPPER ${backend} name)
  file(GLOB sources CONFIGURE_DEPENDS backend/${backend}/*.cpp)
  foreach(concept IN LISTS CONCEPTS)
    file(GLOB files CONFIGURE_DEPENDS ${concept}/*.cpp)
    list(TRANSFORM files REPLACE "(.+)" "#include \"\\1\"\n")
    string(JOIN "" text ${files})
    file(CONFIGURE OUTPUT ${backend}/${concept}.cpp CONTENT "${text}")
    list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${backend}/${concept}.cpp)
  endforeach()
  if(backend STREQUAL cuda)
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
  endif()
  add_library(${backend}_kernels OBJECT ${sources})
  target_include_directories(${backend}_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${backend}_kernels PUBLIC VX_${name} VX_MODULE=_${backend})

  nanobind_add_module(_${backend} NB_DOMAIN voxlens_${backend} NB_SUPPRESS_WARNINGS ${BINDING_MODE}
                      ${ARGN} ${BINDINGS} backend/heartbeat.cpp backend/memory_pool.cpp)
  set_target_properties(_${backend} PROPERTIES UNITY_BUILD ON)
  target_link_libraries(_${backend} PRIVATE ${backend}_kernels Threads::Threads)
  # These two must load where Intel's runtime is not installed.
  if(CMAKE_CXX_COMPILER_ID STREQUAL IntelLLVM AND NOT backend STREQUAL sycl)
    target_link_options(_${backend} PRIVATE -static-intel)
  endif()
  if(VOXLENS_AVX2 AND NOT backend STREQUAL cuda)
    target_compile_definitions(_${backend} PRIVATE VX_NEEDS_AVX2)
  endif()
  if(VOXLENS_WERROR)
    target_compile_options(${backend}_kernels PUBLIC
      "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Werror>"
      "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Werror,-Wno-unknown-pragmas>")
  endif()
  install(TARGETS _${backend} LIBRARY DESTINATION voxlens)
endfunction()

if(VOXLENS_SYCL STREQUAL AUTO)
  string(COMPARE EQUAL ${CMAKE_CXX_COMPILER_ID} IntelLLVM VOXLENS_SYCL)
endif()
if(VOXLENS_SYCL)
  add_backend(sycl)
  # As SPIR-V for Intel GPUs, with an image for each kernel, so that a first launch compiles no
  # other. Ahead of time for x86, in a few large images, since that compiler is slow to start.
  # SPIR-V comes last: the last pass lists the kernels for the host, and only this one has them all.
  set(flags -fsycl -fsycl-targets=spir64_x86_64,spir64 -fsycl-device-code-split=per_kernel
            -foffload-fp32-prec-div -foffload-fp32-prec-sqrt ${EXACT_MATH})
  target_compile_options(sycl_kernels PRIVATE ${flags} -Wno-psabi)
  if(VOXLENS_TEST_BUILD)
    target_compile_definitions(sycl_kernels PRIVATE VX_GPU_SCHEDULE_ON_CPU)
  endif()
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set(isa $<IF:$<BOOL:${VOXLENS_AVX2}>,avx2,sse4.2>)
  target_link_options(_sycl PRIVATE ${flags} -fsycl-max-parallel-link-jobs=${cores}
                      "SHELL:-Xsycl-target-backend=spir64_x86_64 --march=${isa}"
                      "SHELL:-Xdevice-post-link=spir64_x86_64 -split=source")
  # From site-packages/voxlens to the environment's lib/, where pip and conda put Intel's runtime.
  set_target_properties(_sycl PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
  # The ahead-of-time compiler is itself an OpenCL program, and has to find the CPU driver.
  cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_directory)
  find_library(CPU_DRIVER intelocl HINTS ${compiler_directory}/../lib)
  if(CPU_DRIVER)
    set_target_properties(_sycl PROPERTIES CXX_LINKER_LAUNCHER
                          "${CMAKE_COMMAND};-E;env;OCL_ICD_FILENAMES=${CPU_DRIVER}")
  endif()
  install(FILES ../toolkit/voxlens_sycl_setup.pth DESTINATION .)
endif()
install(FILES ../toolkit/_voxlens_sycl_setup.py DESTINATION .)
install(DIRECTORY include DESTINATION voxlens)

if(VOXLENS_HOST)
  if(VOXLENS_SANITIZE)
    add_backend(host NOSTRIP)
    set(flags -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
    target_compile_options(host_kernels PUBLIC ${flags})
    target_link_options(_host PRIVATE ${flags})
  else()
    add_backend(host)
  endif()
  target_compile_options(host_kernels PRIVATE ${EXACT_MATH} -fno-trapping-math -Wno-psabi)
  if(VOXLENS_AVX2)
    target_compile_options(host_kernels PRIVATE -march=x86-64-v3)
  endif()
endif()

if(VOXLENS_CUDA STREQUAL AUTO)
  check_language(CUDA)
  set(VOXLENS_CUDA ${CMAKE_CUDA_COMPILER})
endif()
if(VOXLENS_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Each architecture takes as long as the host build. The driver compiles the PTX for any other
    # GPU, from Turing on, when it is first used.
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE present ERROR_QUIET)
    string(REGEX MATCHALL "(7\\.5|[89]\\.[0-9]|1[0-9]\\.[0-9])" present "${present}")
    list(TRANSFORM present REPLACE "([0-9]+)\\.([0-9])" "\\1\\2-real")
    list(REMOVE_DUPLICATES present)
    if(NOT present)
      set(present 80)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual ${present})
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_backend(cuda)
  set_target_properties(cuda_kernels PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(cuda_kernels PRIVATE --extended-lambda --expt-relaxed-constexpr -fmad=false)
  target_link_libraries(_cuda PRIVATE CUDA::cudart_static)
  set_target_properties(_cuda PROPERTIES LINKER_LANGUAGE CXX)
endif()
