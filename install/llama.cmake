# Included at the start of llama.cpp's project, to compile no more than envlab loads.

# llama-cpp-python forces this on in the cache, and never loads it. It is half of the build.
set(LLAMA_BUILD_COMMON OFF)

function(envlab_lighten)
    target_precompile_headers(llama PRIVATE
        <algorithm> <functional> <map> <memory> <set> <sstream> <string> <unordered_map> <vector>)
    # These load a model or describe its graph. The arithmetic is in ggml, and keeps its -O3.
    file(GLOB cold src/llama-model*.cpp src/llama-quant.cpp src/unicode-data.cpp)
    foreach(part RANGE 31)
        list(APPEND cold ${PROJECT_BINARY_DIR}/src/CMakeFiles/llama.dir/Unity/unity_${part}_cxx.cxx)
    endforeach()
    set_source_files_properties(${cold} TARGET_DIRECTORY llama PROPERTIES COMPILE_OPTIONS -O1)
endfunction()
cmake_language(DEFER CALL envlab_lighten)
