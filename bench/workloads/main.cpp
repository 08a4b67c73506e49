// The start of a workload program. One program serves every allocator: LD_PRELOAD chooses which.
//
// It takes Google Benchmark's options. Select one workload for each process, since workloads leave
// their heaps behind.

#include "harness.hpp"

#include <cstdlib>

int main(int argc, char **argv) {
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv))
        return EXIT_FAILURE;
    return benchmark::RunSpecifiedBenchmarks() > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
