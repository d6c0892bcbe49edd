cmake_minimum_required(VERSION 3.21...4.0)
project(blockwave LANGUAGES NONE)

# Only a missing compiler is forgiven. One that exists and fails must fail the install, so this looks
# for the program itself: check_language() would take a broken compiler for a missing one.
if(NOT CMAKE_CXX_COMPILER)
  if("$ENV{CXX}" STREQUAL "")
    find_program(compiler NAMES c++ g++ clang++ NO_CMAKE_SYSTEM_PATH NO_CACHE)
  else()
    get_filename_component(compiler "$ENV{CXX}" PROGRAM PROGRAM_ARGS compiler_arguments)
  endif()
  if(NOT compiler)
    message(WARNING "No C++ compiler was found, so the CPU will run the slower portable form.")
    return()
  endif()
endif()

enable_language(CXX)
add_subdirectory(plugins/cpu/native)
