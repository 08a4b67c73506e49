#include "lib/persist/replicate/new_file.h"

#include "lib/persist/pager/checkpoint.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"

#include <sys/stat.h>
#include <unistd.h>

/* Bounds the WAL index in memory. */
enum { PAGES_PER_TRANSACTION = 64 * 1024 };

static const char creating[] = "create the file";

void ph_new_file_abandon(const struct ph_new_file *file) {
    if (file->name.temporary_path[0])
        unlink(file->name.temporary_path);
}

bool ph_new_file_start(struct ph_new_file *file, const char *path, uintptr_t address,
                       uint64_t slices) {
    struct ph_pager *pager = file->pager;
    const char *temporary = file->name.temporary_path;
    const int code = access(path, F_OK) == 0 ? EEXIST : ph_file_create_temporary(&file->name, path);
    if (code)
        return ph_pager_fail(pager, code, creating);
    ph_new_file_abandon(file); /* only its name was wanted */
    file->slices = slices;
    file->pages = 0;
    return ph_pager_create(pager, temporary, address) && ph_pager_open(pager, temporary, true) &&
           ph_wal_begin(pager) &&
           ph_pager_grow_durably(pager, PH_STREAM_DATA, slices * PH_UNIT_PAGES);
}

static bool end_transaction(struct ph_new_file *file) {
    return ph_wal_end(file->pager, true, file->slices) && ph_checkpoint(file->pager);
}

bool ph_new_file_put(struct ph_new_file *file, ph_page_id page, const void *bytes) {
    return ph_wal_put(file->pager, page, bytes) &&
           (++file->pages % PAGES_PER_TRANSACTION ||
            (end_transaction(file) && ph_wal_begin(file->pager)));
}

bool ph_new_file_finish(struct ph_new_file *file, struct ph_label label, uint64_t *file_bytes) {
    struct ph_pager *pager = file->pager;
    struct ph_file_size size = {0};
    label.received_by = ph_own_transaction(pager);
    if (!ph_label_put(pager, label) || !end_transaction(file))
        return false;
    ph_checkpoint_trim_wal(pager, 0);
    ph_file_get_size(&pager->file, &size);
    *file_bytes = size.occupied;
    if (!ph_pager_sync(pager, "a whole new heap"))
        return false;
    ph_pager_close(pager);
    const bool is_published =
        ph_pager_check(pager, ph_file_publish(&file->name), creating) &&
        ph_pager_check(pager, ph_file_sync_directory(&file->name, &(bool){false}), creating);
    ph_file_close(&file->name);
    return is_published;
}

bool ph_check_still_named(struct ph_pager *pager) {
    struct stat named, opened;
    return (stat(pager->file.path, &named) == 0 &&
            fstat(pager->file.descriptor.number, &opened) == 0 && named.st_dev == opened.st_dev &&
            named.st_ino == opened.st_ino) ||
           PH_FAIL(&pager->error, ESTALE, "the file has been moved, removed or replaced");
}
