core_sources += \
	lib/base/bitmap.h \
	lib/base/counters.c lib/base/counters.h \
	lib/base/locks.c lib/base/locks.h \
	lib/base/options.c lib/base/options.h \
	lib/base/text.c lib/base/text.h \
	lib/heap/allocate.c lib/heap/allocate.h \
	lib/heap/block.c lib/heap/block.h \
	lib/heap/block_table.c lib/heap/block_table.h \
	lib/heap/managed_malloc.c lib/heap/managed_malloc.h \
	lib/heap/sites.c lib/heap/sites.h \
	lib/heap/count.c \
	lib/heap/fork.c \
	lib/heap/free.c \
	lib/heap/heap.c lib/heap/heap.h \
	lib/heap/managed.c lib/heap/managed.h \
	lib/heap/reclaim/purge.c lib/heap/reclaim/purge.h \
	lib/heap/region.c lib/heap/region.h \
	lib/heap/resize.c \
	lib/heap/sample.c lib/heap/sample.h \
	lib/heap/space/backing.c lib/heap/space/backing.h \
	lib/heap/space/extent.c lib/heap/space/extent.h \
	lib/heap/space/freed_set.c lib/heap/space/freed_set.h \
	lib/heap/space/kind.h \
	lib/heap/space/hooks.h \
	lib/heap/space/list.h \
	lib/heap/space/mapping.c lib/heap/space/mapping.h \
	lib/heap/space/prefault.c lib/heap/space/prefault.h \
	lib/heap/space/probe.c lib/heap/space/probe.h \
	lib/heap/space/run.c lib/heap/space/run.h \
	lib/heap/space/space.c lib/heap/space/space.h \
	lib/heap/space/types.h \
	lib/heap/span/arena.c lib/heap/span/arena.h \
	lib/heap/span/flush.c lib/heap/span/flush.h \
	lib/heap/span/large.c lib/heap/span/large.h \
	lib/heap/span/zero.c lib/heap/span/zero.h \
	lib/heap/span/live.h \
	lib/heap/span/misuse.h \
	lib/heap/span/remote_free.c lib/heap/span/remote_free.h \
	lib/heap/span/restore.c lib/heap/span/restore.h \
	lib/heap/span/span.c lib/heap/span/span.h \
	lib/heap/span/span_lists.c lib/heap/span/span_lists.h \
	lib/heap/span/walk.c lib/heap/span/walk.h \
	lib/heap/thread/all_locks.c lib/heap/thread/all_locks.h \
	lib/heap/thread/bins.h \
	lib/heap/thread/cache.c lib/heap/thread/cache.h \
	lib/heap/thread/cached_blocks.h \
	lib/heap/thread/check.c lib/heap/thread/check.h \
	lib/heap/thread/drain.c lib/heap/thread/drain.h \
	lib/heap/thread/region_cache.c lib/heap/thread/region_cache.h \
	lib/heap/thread/route.c lib/heap/thread/route.h \
	lib/heap/thread/thread.c lib/heap/thread/thread.h \
	lib/heap/type.c lib/heap/type.h \
	lib/heap/upkeep.c lib/heap/upkeep.h \
	lib/os/core/assert.c lib/os/core/assert.h \
	lib/os/core/clock.h \
	lib/os/core/compiler.h \
	lib/os/core/lock.c lib/os/core/lock.h \
	lib/os/core/memory.c lib/os/core/memory.h \
	lib/os/core/metadata.c lib/os/core/metadata.h \
	lib/os/core/output.c lib/os/core/output.h \
	lib/os/core/syscall.h \
	lib/os/core/vector.h \
	lib/os/file/descriptor.c lib/os/file/descriptor.h \
	lib/os/process/control_group.c lib/os/process/control_group.h \
	lib/os/file/proc.c lib/os/file/proc.h \
	lib/os/process/coarse_clock.c lib/os/process/coarse_clock.h \
	lib/os/process/dso.c lib/os/process/dso.h \
	lib/os/vm/footprint.c lib/os/vm/footprint.h \
	lib/os/vm/pressure.c lib/os/vm/pressure.h \
	policies/arithmetic.h \
	policies/heap/allowance.h \
	policies/heap/borrowing.h \
	policies/heap/cache_depth.h \
	policies/heap/compaction.h \
	policies/heap/density.c policies/heap/density.h \
	policies/heap/padding.h \
	policies/heap/page_cost.h \
	policies/heap/resize.h \
	policies/heap/retain.c policies/heap/retain.h \
	policies/heap/sampling.h \
	policies/heap/size_class.c policies/heap/size_class.h \
	policies/heap/trim.h \
	policies/heap/zero_probe.h

library_sources += \
	lib/base/bitset.c lib/base/bitset.h \
	lib/base/json.c lib/base/json.h \
	lib/base/option_checks.c lib/base/option_checks.h \
	lib/base/path.c lib/base/path.h \
	lib/base/report_sink.c lib/base/report_sink.h \
	lib/base/table.c lib/base/table.h \
	lib/compact/compact.c lib/compact/compact.h \
	lib/compact/files.c lib/compact/files.h \
	lib/compact/merge.c lib/compact/merge.h \
	lib/compact/plan.c lib/compact/plan.h \
	lib/compact/survey.c lib/compact/survey.h \
	lib/compact/unit.c lib/compact/unit.h \
	lib/heap/defragment.c lib/heap/defragment.h \
	lib/heap/idle.c lib/heap/idle.h \
	lib/os/file/child_liveness.c lib/os/file/child_liveness.h \
	lib/os/file/file.c lib/os/file/file.h \
	lib/os/file/file_lock.c lib/os/file/file_lock.h \
	lib/os/process/background.c lib/os/process/background.h \
	lib/os/process/faults.c lib/os/process/faults.h \
	lib/os/process/imports.c lib/os/process/imports.h \
	lib/os/process/marker_process.c lib/os/process/marker_process.h \
	lib/os/process/parallel.c lib/os/process/parallel.h \
	lib/os/process/processors.c lib/os/process/processors.h \
	lib/os/process/sandbox.c lib/os/process/sandbox.h \
	lib/os/process/sanitizer.c lib/os/process/sanitizer.h \
	lib/os/process/stack.c lib/os/process/stack.h \
	lib/os/process/task.c lib/os/process/task.h \
	lib/os/process/threads.c lib/os/process/threads.h \
	lib/os/vm/dead_stack.c lib/os/vm/dead_stack.h \
	lib/os/vm/inherit.c lib/os/vm/inherit.h \
	lib/os/vm/mangling.c lib/os/vm/mangling.h \
	lib/os/vm/mapping_at.c lib/os/vm/mapping_at.h \
	lib/os/vm/maps.c lib/os/vm/maps.h \
	lib/os/vm/page_reader.c lib/os/vm/page_reader.h \
	lib/os/vm/pagemap.c lib/os/vm/pagemap.h \
	lib/os/vm/pointer_filter.c lib/os/vm/pointer_filter.h \
	lib/os/vm/shared_pages.c lib/os/vm/shared_pages.h \
	lib/os/vm/sharers.c lib/os/vm/sharers.h \
	lib/os/vm/maps_query.c lib/os/vm/maps_query.h \
	lib/os/vm/trim.c lib/os/vm/trim.h \
	lib/os/vm/write_tracker.c lib/os/vm/write_tracker.h \
	policies/heap/defragment.h

library_sources += \
	lib/mark/client.h \
	lib/mark/candidates.c lib/mark/candidates.h \
	lib/mark/dirty_set.c lib/mark/dirty_set.h \
	lib/mark/exact.c lib/mark/exact.h \
	lib/mark/mark.c lib/mark/mark.h \
	lib/mark/mark_table.c lib/mark/mark_table.h \
	lib/mark/mark_pause.c lib/mark/mark_pause.h \
	lib/mark/pause.c lib/mark/pause.h \
	lib/mark/pointer_rule.h \
	lib/mark/ranges.c lib/mark/ranges.h \
	lib/mark/root_policy.c lib/mark/root_policy.h \
	lib/mark/roots.c lib/mark/roots.h \
	lib/mark/segments.c lib/mark/segments.h \
	lib/mark/table_sync.c lib/mark/table_sync.h \
	lib/mark/try_mark.h \
	lib/mark/weak_fields.c lib/mark/weak_fields.h \
	lib/mark/workers.c lib/mark/workers.h \
	lib/unwind/cursor.h \
	lib/unwind/eh_frame.c lib/unwind/eh_frame.h \
	lib/unwind/elf_file.c lib/unwind/elf_file.h \
	lib/unwind/modules.c lib/unwind/modules.h \
	lib/unwind/permanent.c lib/unwind/permanent.h \
	lib/unwind/stacks.c lib/unwind/stacks.h \
	lib/unwind/symbolizer.c lib/unwind/symbolizer.h

library_sources += \
	lib/gc/collector.c lib/gc/collector.h \
	lib/gc/cycle.c lib/gc/cycle.h \
	lib/gc/mode/dirty_pages.c \
	lib/gc/mode/marking.h \
	lib/gc/mode/snapshot.c \
	lib/gc/mode/stop_the_world.c \
	lib/gc/mode/tracking.c lib/gc/mode/tracking.h \
	lib/gc/mode/uncopied.c lib/gc/mode/uncopied.h \
	lib/gc/mode/verify.c \
	lib/gc/pacer.c lib/gc/pacer.h \
	lib/gc/planner.c lib/gc/planner.h \
	lib/gc/stats.c lib/gc/stats.h \
	lib/gc/sweep.c lib/gc/sweep.h \
	policies/gc/cycle_plan.h \
	policies/gc/heap_goal.h \
	policies/gc/marking.h \
	policies/gc/rounds.h \
	policies/gc/schedule.h \
	policies/gc/utilization.h

library_sources += \
	lib/persist/collect/collection.c lib/persist/collect/collection.h \
	lib/persist/collect/disk_marker.c lib/persist/collect/disk_marker.h \
	lib/persist/collect/disk_marker_setup.c \
	lib/persist/collect/disk_scan.c lib/persist/collect/disk_scan.h \
	lib/persist/collect/mark_state.c lib/persist/collect/mark_state.h \
	lib/persist/collect/progress.h \
	lib/persist/collect/read_cache.c lib/persist/collect/read_cache.h \
	lib/persist/collect/remote_set.c lib/persist/collect/remote_set.h \
	lib/persist/collect/sweep.c \
	lib/persist/heap/label.c lib/persist/heap/label.h lib/persist/heap/membership.h \
	lib/persist/commit/changes.c lib/persist/commit/changes.h \
	lib/persist/commit/commit.c lib/persist/commit/commit.h \
	lib/persist/commit/commit_pause.c lib/persist/commit/commit_pause.h \
	lib/persist/commit/damage.c lib/persist/commit/damage.h \
	lib/persist/commit/fork.c lib/persist/commit/fork.h \
	lib/persist/commit/process_roots.c lib/persist/commit/process_roots.h \
	lib/persist/commit/rollback.c lib/persist/commit/rollback.h \
	lib/persist/commit/schedule.c lib/persist/commit/schedule.h \
	lib/persist/commit/spill.c lib/persist/commit/spill.h \
	lib/persist/heap/counts.c lib/persist/heap/counts.h \
	lib/persist/heap/holes.c lib/persist/heap/holes.h \
	lib/persist/heap/persistent.c lib/persist/heap/persistent.h \
	lib/persist/heap/placement.c lib/persist/heap/placement.h \
	lib/persist/heap/refresh.c lib/persist/heap/refresh.h \
	lib/persist/heap/restore.c \
	lib/persist/heap/roots.c lib/persist/heap/roots.h \
	lib/persist/heap/save.c \
	lib/persist/heap/table_format.h \
	lib/persist/heap/tables.h \
	lib/persist/heap/view.c lib/persist/heap/view.h \
	lib/persist/open.c lib/persist/open.h \
	lib/persist/pager/checkpoint.c lib/persist/pager/checkpoint.h \
	lib/persist/pager/checksum.c lib/persist/pager/checksum.h \
	lib/persist/pager/difference.c lib/persist/pager/difference.h \
	lib/persist/pager/double_write.c lib/persist/pager/double_write.h \
	lib/persist/pager/format.h \
	lib/persist/pager/header.c lib/persist/pager/header.h \
	lib/persist/pager/history.c lib/persist/pager/history.h \
	lib/persist/pager/page_cache.c lib/persist/pager/page_cache.h \
	lib/persist/pager/pager.c lib/persist/pager/pager.h \
	lib/persist/pager/readers.c lib/persist/pager/readers.h \
	lib/persist/pager/refresh.c lib/persist/pager/refresh.h \
	lib/persist/pager/snapshots.c lib/persist/pager/snapshots.h \
	lib/persist/pager/stream.c lib/persist/pager/stream.h \
	lib/persist/pager/wal.c lib/persist/pager/wal.h \
	lib/persist/pager/wal_index.c lib/persist/pager/wal_index.h \
	lib/persist/pager/wal_recovery.c \
	lib/persist/program.c lib/persist/program.h \
	policies/persist/checkpoints.h \
	policies/persist/retention.h

library_sources += \
	lib/api/collection.c \
	lib/api/counts.c \
	lib/api/defragment.c \
	lib/api/failure.h \
	lib/api/gc.c lib/api/allocation.h \
	lib/api/options.c \
	lib/api/persistent.c lib/api/persistent.h \
	lib/api/phalloc.c \
	lib/api/regions.c \
	lib/api/rollback.c \
	lib/api/roots.c \
	lib/api/runtime.c lib/api/runtime.h \
	lib/api/runtime_blocks.c lib/api/runtime_blocks.h \
	lib/api/snapshots.c \
	lib/api/start.c \
	lib/api/types.c lib/api/types.h \
	lib/api/weak.c \
	lib/observe/classes.c lib/observe/classes.h \
	lib/observe/gzip.c lib/observe/gzip.h \
	lib/observe/pprof.c lib/observe/pprof.h \
	lib/observe/profile.c lib/observe/profile.h \
	lib/observe/prometheus.c lib/observe/prometheus.h \
	lib/observe/report.c lib/observe/report.h \
	lib/observe/statistics.c lib/observe/statistics.h \
	lib/observe/tally.c lib/observe/tally.h

# Whatever links lib/persist needs these too.
sanitized_sources = \
	lib/heap/binding.c lib/heap/binding.h \
	lib/heap/sanitized.c lib/heap/sanitized.h \
	lib/heap/slot.c lib/heap/slot.h

library_sources += $(sanitized_sources) \
	lib/api/checked_commit.c \
	lib/persist/commit/outside_pointers.c lib/persist/commit/outside_pointers.h

EXTRA_DIST += lib/unwind/archive.ld

include lib/gc/move/local.mk
include lib/gc/weak/local.mk
include lib/leaks/local.mk
include lib/os/kernel_roots/local.mk
include lib/os/stop/local.mk
