#include "lib/persist/heap/label.h"

#include "lib/persist/pager/page_cache.h"
#include "lib/persist/pager/wal.h"

#include <string.h>

enum { LABEL_OFFSET = 64 };
_Static_assert(LABEL_OFFSET + sizeof(struct ph_label) <= sizeof(struct ph_catalog_totals),
               "the label ends before the first snapshot");

bool ph_label_read(struct ph_pager *pager, struct ph_label *label) {
    const void *stored = ph_page_cache_read(&pager->catalog, LABEL_OFFSET);
    if (!stored)
        return false;
    memcpy(label, stored, sizeof *label);
    if (!label->origin)
        label->origin = pager->header.identity;
    return true;
}

bool ph_label_put(struct ph_pager *pager, struct ph_label label) {
    const bool is_put = ph_page_cache_write(&pager->catalog, LABEL_OFFSET, &label, sizeof label) &&
                        ph_wal_put_dirty(pager, &pager->catalog);
    ph_bitset_clear(&pager->catalog.dirty);
    return is_put;
}

bool ph_label_write(struct ph_pager *pager, struct ph_label label) {
    if (ph_wal_end(pager, ph_wal_begin(pager) && ph_label_put(pager, label), 0))
        return true;
    ph_pager_clear_caches(pager);
    return false;
}

bool ph_label_check_alone(struct ph_pager *pager) {
    struct ph_label label;
    return ph_label_read(pager, &label) &&
           (!label.membership.group ||
            PH_FAIL(&pager->error, EXDEV,
                    "the heap belongs to a group of %lu, which can only be collected together",
                    label.membership.members));
}
