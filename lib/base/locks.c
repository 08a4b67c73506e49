#include "lib/base/locks.h"

struct ph_lock ph_heap_files_lock = PH_LOCK_INIT(PH_RANK_HEAP_FILES);
struct ph_lock ph_collector_lock = PH_LOCK_INIT(PH_RANK_COLLECTOR);
struct ph_lock ph_options_lock = PH_LOCK_INIT(PH_RANK_TABLE);
struct ph_lock ph_stacks_lock = PH_LOCK_INIT(PH_RANK_TABLE);
struct ph_lock ph_samples_lock = PH_LOCK_INIT(PH_RANK_TABLE);
