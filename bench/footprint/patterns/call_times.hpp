// Times each of the program's own calls to malloc and free, which the linker's --wrap sends here.

#pragma once

#include <functional>

// In processor time of the calling thread, which leaves out waits for a lock or for a core.
struct WorstCalls {
    double malloc_seconds, free_seconds;
};

// Returns the longest calls that any thread made during `work`.
WorstCalls time_calls(const std::function<void()> &work);
