/*
 * A commit makes the heap, as it is at one instant, the durable contents of its file.
 *
 * Each page has a fixed place in the file, its BASE PAGE, which is mapped privately. A write by the
 * program therefore makes a PRIVATE COPY, which is PENDING until a commit writes it to the file.
 * With the commit lock held throughout, a commit:
 *
 *   1. Takes every allocator lock and stops the other threads (commit_pause.h). It first tries
 *      steps 2 to 4 without stopping them, which will do if no write has come between.
 *   2. Asks the kernel which pages have been written since the last commit (changes.h).
 *   3. Describes the runs that have changed in the file's tables (heap/save.c). Blocks in the
 *      threads' caches count as free.
 *   4. Stages copies of the changed tables and of the changed pages with a live block, and lets
 *      the threads go on. With a single thread, or too much to copy, the pause lasts to the end.
 *      If the threads cannot be stopped, steps 2 to 4 repeat until no write comes between.
 *   5. Appends the changes to the write-ahead log, with each page's checksum, and syncs. The commit
 *      is durable once this sync returns. pager/wal.h lists the other syncs that it may need.
 *   6. Sometimes runs a checkpoint, which copies the WAL's pages to the base pages that are mapped
 *      (schedule.h), and a spill, which then drops private copies of them (spill.h).
 *
 * A crash may lose or garble any write that was not synced, and still leaves either this commit or
 * the one before, whole:
 *
 *   - Step 5 overwrites nothing that the previous commit needs. It appends to the WAL. It may write
 *     new pages straight to base pages that nothing uses, but syncs those before its last record.
 *   - Recovery accepts a transaction only if its last record is there and all checksums match.
 *   - A checkpoint overwrites a base page only while its new version is whole elsewhere, and syncs
 *     it before a new header drops the WAL. The header has two copies, with a sync between them.
 *
 * After a failed commit the pages stay pending, and the next commit writes them. But after damage
 * or a failed sync, commits fail until the heap is reopened. A failed sync may leave either commit.
 */
#pragma once

#include "lib/persist/commit/commit_pause.h"

enum ph_commit_cause {
    PH_COMMIT_EXPLICIT,
    /* The next two do not wait for a parent process to end, and obey ph_roots_forbid_commit. */
    PH_COMMIT_AUTOMATIC,  /* on an interval, or at exit */
    PH_COMMIT_LOW_MEMORY, /* also spills, and keeps the threads stopped until then */
};

/*
 * Commits. Needs the commit lock, and no lock of the allocator. Unless `held` is NULL, the pause
 * also fills it as ph_find_process_roots does, and a failure there fails the commit.
 */
bool ph_commit_and_find_roots(struct ph_persistent *heap, enum ph_commit_cause cause,
                              struct ph_bitset *held, struct ph_error *error);
#define ph_commit(heap, cause, error) ph_commit_and_find_roots(heap, cause, NULL, error)

/* Snapshots the latest commit, and then commits an empty heap. Needs the pager's lock. */
bool ph_commit_empty_heap(struct ph_persistent *heap);
