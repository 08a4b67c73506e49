// The start of a workload program. One program serves every allocator: LD_PRELOAD chooses which.
//
// It takes Google Benchmark's options. Select one workload for each process, since workloads leave
// their heaps behind. `--malloc-provider` prints the file that serves malloc.

#include "harness.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

int main(int argc, char **argv) {
    if (argc == 2 && std::string_view(argv[1]) == "--malloc-provider") {
        puts(file_holding(dlsym(RTLD_DEFAULT, "malloc")));
        return EXIT_SUCCESS;
    }
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv))
        return EXIT_FAILURE;
    return benchmark::RunSpecifiedBenchmarks() > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
