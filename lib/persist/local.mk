# The store, which knows nothing of blocks.
store_sources = \
	lib/os/disk.c lib/os/disk.h \
	lib/os/file_lock.c lib/os/file_lock.h \
	lib/persist/bits.c lib/persist/bits.h \
	lib/persist/checkpoint.c lib/persist/checkpoint.h \
	lib/persist/checksum.c lib/persist/checksum.h \
	lib/persist/extents.c lib/persist/extents.h \
	lib/persist/format.h \
	lib/persist/header.c lib/persist/header.h \
	lib/persist/history.c lib/persist/history.h \
	lib/persist/journal.c lib/persist/journal.h \
	lib/persist/log.c lib/persist/log.h \
	lib/persist/replay.c \
	lib/persist/sheets.c lib/persist/sheets.h \
	lib/persist/snapshots.c lib/persist/snapshots.h \
	lib/persist/store.c lib/persist/store.h \
	lib/persist/stream.c lib/persist/stream.h \
	policies/retention.h

persist_sources = $(store_sources) \
	lib/os/footprint.c lib/os/footprint.h \
	lib/os/roll.c lib/os/roll.h \
	lib/persist/caches.c lib/persist/caches.h \
	lib/persist/changes.c lib/persist/changes.h \
	lib/persist/commit.c lib/persist/commit.h \
	lib/persist/damage.c lib/persist/damage.h \
	lib/persist/gather.c lib/persist/gather.h \
	lib/persist/heirs.c lib/persist/heirs.h \
	lib/persist/holes.c lib/persist/holes.h \
	lib/persist/open.c \
	lib/persist/persistent.h \
	lib/persist/placement.c lib/persist/placement.h \
	lib/persist/restore.c \
	lib/persist/roots.c lib/persist/roots.h \
	lib/persist/save.c \
	lib/persist/spill.c lib/persist/spill.h \
	lib/persist/stillness.c lib/persist/stillness.h \
	lib/persist/tables.h \
	lib/persist/upkeep.c lib/persist/upkeep.h \
	policies/checkpoints.h

library_sources += $(persist_sources) \
	lib/api/persistent.c lib/api/persistent.h \
	lib/api/snapshots.c \
	lib/persist/program.c lib/persist/program.h

# Collecting a persistent heap.
collection_sources = \
	lib/persist/collection.c lib/persist/collection.h \
	lib/persist/counts.c lib/persist/counts.h \
	lib/persist/follow.c lib/persist/follow.h \
	lib/persist/reclaim.c \
	lib/persist/tour.c lib/persist/tour.h \
	lib/persist/tour_start.c \
	lib/persist/view.c lib/persist/view.h \
	lib/persist/window.c lib/persist/window.h \
	lib/persist/witness.c lib/persist/witness.h \
	lib/persist/work.c lib/persist/work.h
library_sources += $(collection_sources) lib/api/collection.c lib/api/counts.c
