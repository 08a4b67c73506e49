// Measurements of phalloc's collector that a workload's own loop cannot take.

#pragma once

#include "bench/workloads/harness.hpp"

#include <map>

using Readings = std::map<std::string, uint64_t>;

// phalloc's counters named gc.*. There are none if phalloc is not loaded.
Readings read_gc_counters();

// Reports how far each has grown. One that is no running total is reported as it stands.
void report_gc_counters_since(State &state, const Readings &before);

// Runs `work`, and returns the most memory that any child of this process had to itself meanwhile.
// Another process samples that, which spoils any timing of `work`. Call it before
// the heap is built, which that process would otherwise share.
size_t most_private_to_a_child(const std::function<void()> &work);
