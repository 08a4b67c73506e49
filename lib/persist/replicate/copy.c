#include "lib/persist/replicate/copy.h"

#include "lib/persist/replicate/format.h"

static bool copy_page(struct ph_view *view, struct ph_new_file *target, ph_page_id page) {
    struct ph_page_version version;
    char bytes[PH_PAGE];
    if (!ph_pager_locate(view->pager, page, view->as_of, &version)) {
        *view->error = view->pager->error;
        return false;
    }
    return version.checksum == PH_ABSENT ||
           (ph_view_read(view, page, bytes) && ph_new_file_put(target, page, bytes));
}

bool ph_copy(struct ph_view *view, uint64_t commit, struct ph_new_file *target, const char *path,
             void (*progress)(const char *doing, uint64_t done, uint64_t total),
             uint64_t *file_bytes) {
    struct ph_label label = {0};
    if (!PH_WITH_PAGER(view, ph_label_read(view->pager, &label)) ||
        !ph_new_file_start(target, path, view->base, view->slices))
        return false;
    PH_FOR_EACH_HEAP_PAGE (page, view->slices) {
        if (ph_stream_of(page) == PH_STREAM_DATA && page % PH_GROUP_DATA_PAGES == 0)
            progress("copying", page, view->slices * PH_UNIT_PAGES);
        if (!copy_page(view, target, page))
            return false;
    }
    label.received = ph_position_of(view->pager, label, commit);
    return ph_new_file_finish(target, label, file_bytes);
}
