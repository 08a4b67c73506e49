#include "lib/base/counters.h"

struct ph_persist_totals ph_persist_totals;

void ph_count_persist(struct ph_counters *counters) {
    counters->commits = ph_persist_totals.commits;
    counters->failed_commits = ph_persist_totals.failed_commits;
    counters->commit_nanoseconds = ph_persist_totals.commit_time;
    counters->stopped_nanoseconds = ph_persist_totals.stopped_time;
    counters->written_bytes = ph_persist_totals.written_bytes;
    counters->checkpoints = ph_persist_totals.checkpoints;
}

struct ph_compact_totals ph_compact_totals;

void ph_count_compact(struct ph_counters *counters) {
    counters->file_bytes = ph_compact_totals.file_bytes;
    counters->saved_bytes = ph_compact_totals.saved_bytes;
    counters->passes = ph_compact_totals.passes;
    counters->undone_bytes = ph_compact_totals.undone_bytes;
    counters->step_nanoseconds = ph_compact_totals.longest_step;
}
