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
