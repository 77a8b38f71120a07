// Kernels. The real NVRTC has to accept each source, but what runs is the host's compilation of it.
//
// Both are remembered in OUT/kernels, by the source's hash.

#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <string>

#include "simulator.h"

struct CUmod_st {
    int gpu;
    // Empty for candle's.
    std::string source;
};

struct CUfunc_st {
    CUmodule module;
    const Kernel* kernel;
};

namespace {

std::map<nvrtcProgram, std::string> sources;
// By name. They are compiled together, when the first of them is needed.
std::map<std::string, std::string> uncompiled;

std::string name_of(const std::string& source) { return "k" + std::to_string(std::hash<std::string>()(source)); }
std::string path_of(const std::string& name, const char* ending) { return OUT "/kernels/" + name + ending; }
bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string source_of(nvrtcProgram program) {
    ENTER;
    return sources.at(program);
}

std::string replaced(std::string text, const std::string& old, const std::string& fresh) {
    for (size_t at = 0; (at = text.find(old, at)) != text.npos; at += fresh.size()) text.replace(at, old.size(), fresh);
    return text;
}

std::string for_host(const std::string& name, const std::string& source) {
    std::string text = replaced(replaced(source, "extern \"C\"", "static"), "= round_f16(", "= rounded_to_f16(");
    for (size_t at = 0; (at = source.find("\nKERNEL ", at)) != source.npos; at++) {
        size_t end = source.find('(', source.compare(at + 8, 2, "__") ? at : source.find(')', at));
        size_t start = source.rfind(' ', end) + 1;
        std::string kernel = source.substr(start, end - start);
        text += "\nEXPORT(" + name + "_" + kernel + ", " + kernel + ")";
    }
    return "namespace " + name + " {\n" + text + "\n}\n";
}

void compile_all() {
    std::string library = path_of(uncompiled.begin()->first + "-" + std::to_string(getpid()), ".so");
    std::string command = "LD_PRELOAD= g++ -std=c++17 -w -O1 -ffp-contract=off -shared -fPIC -nostdlib '-Dasm(...)=' "
                          "-include '" SOURCES "/device.h' -x c++ - -o '" + library + "'";
    FILE* compiler = popen(command.c_str(), "w");
    for (auto& [name, source] : uncompiled) fputs(for_host(name, source).c_str(), compiler);
    require(pclose(compiler) == 0, "a kernel does not compile for the host");
    for (auto& [name, source] : uncompiled) (void)!link(library.c_str(), path_of(name, ".so").c_str());
    unlink(library.c_str());
    uncompiled.clear();
}

const Kernel* find(const std::string& library, const std::string& symbol) {
    void* handle = dlopen(library.c_str(), RTLD_LAZY);
    if (!handle) fail(dlerror());
    return (const Kernel*)dlsym(handle, symbol.c_str());
}

}  // namespace

#define REAL(function) ((decltype(&function))dlsym(RTLD_NEXT, #function))

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                               const char* const* headers, const char* const* names) {
    nvrtcResult result = REAL(nvrtcCreateProgram)(program, source, name, count, headers, names);
    ENTER;
    sources[*program] = source;
    return result;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
    std::string source = source_of(program), accepted = path_of(name_of(source), ".cu");
    if (exists(accepted)) return NVRTC_SUCCESS;
    nvrtcResult result = REAL(nvrtcCompileProgram)(program, count, options);
    if (result == NVRTC_SUCCESS) std::ofstream(accepted) << source;
    return result;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* bytes) { return *bytes = source_of(program).size() + 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return strcpy(image, source_of(program).c_str()), NVRTC_SUCCESS; }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    ENTER;
    std::string source = strstr((const char*)image, ".address_size") ? "" : (const char*)image, name = name_of(source);
    if (!source.empty() && !exists(path_of(name, ".so"))) uncompiled[name] = source;
    *module = new CUmod_st{current_gpu(), source};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* wanted) {
    ENTER;
    std::string name = name_of(module->source);
    if (uncompiled.count(name)) compile_all();
    const Kernel* kernel = module->source.empty() ? nullptr : find(path_of(name, ".so"), name + "_" + wanted);
    for (std::string part : {"fill", "cast", "unary", "binary", "affine", "indexing", "reduce", "ternary"})
        if (!kernel && module->source.empty()) kernel = find(OUT "/candle/" + part + ".so", std::string("candle_") + wanted);
    *function = new CUfunc_st{module, kernel};
    return kernel ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned, CUstream stream, void** arguments, void**) {
    ENTER;
    require(function->module->gpu == current_gpu(), "the kernel is of another GPU");
    require(grid_z == 1 && block_z == 1, "a third axis is not simulated");
    if (grid_x - 1 >= INT32_MAX || grid_y - 1 >= 65535 || block_x * block_y - 1 >= 1024) return CUDA_ERROR_INVALID_VALUE;
    std::vector<std::vector<char>> copies;
    for (auto size = function->kernel->sizes; *size; size++, arguments++)
        copies.emplace_back((char*)*arguments, (char*)*arguments + *size);
    stream->add([=]() mutable {
        std::vector<void*> pointers;
        for (auto& copy : copies) pointers.push_back(copy.data());
        run_grid(*function->kernel, pointers.data(), {grid_x, grid_y, 1}, {block_x, block_y, 1});
    });
    return CUDA_SUCCESS;
}
