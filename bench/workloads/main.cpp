// The one workload program, for every allocator: LD_PRELOAD chooses which.
//
// It takes Google Benchmark's options. Select one workload for each process, since workloads leave
// their heaps behind. `--malloc-provider` prints the file that serves malloc.

#include <benchmark/benchmark.h>

#include <dlfcn.h>
#include <err.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

static const char *malloc_provider() {
    Dl_info symbol;
    if (dladdr(dlsym(RTLD_DEFAULT, "malloc"), &symbol) == 0)
        errx(EXIT_FAILURE, "cannot tell which file defines malloc");
    return symbol.dli_fname;
}

int main(int argc, char **argv) {
    if (argc == 2 && std::string_view(argv[1]) == "--malloc-provider") {
        puts(malloc_provider());
        return EXIT_SUCCESS;
    }
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv))
        return EXIT_FAILURE;
    return benchmark::RunSpecifiedBenchmarks() > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
