#include "lib/persist/pager/readers.h"

#include "lib/persist/pager/header.h"

static int share_lock(struct ph_pager *pager, uint64_t phase, struct ph_file_lock *lock) {
    return ph_file_lock_acquire(&pager->file, ph_readers_lock(phase), PH_FILE_LOCK_SHARED, lock);
}

static bool lock_and_read_header(struct ph_pager *pager, uint64_t phase,
                                 struct ph_file_lock *lock) {
    const int code = share_lock(pager, phase, lock);
    return code ? ph_pager_fail_lock(pager, code) : ph_header_read(pager);
}

/* A header counts only if it was read with the lock of its phase already held. */
bool ph_readers_join(struct ph_pager *pager) {
    struct ph_file_lock *held = &pager->session.reader;
    if (!lock_and_read_header(pager, 0, held))
        return false;
    if (!ph_is_sealed(&pager->header))
        return true;
    struct ph_file_lock odd;
    const bool has_joined = lock_and_read_header(pager, 1, &odd);
    if (has_joined && ph_is_sealed(&pager->header)) {
        ph_file_lock_release(held);
        *held = odd;
    } else {
        ph_file_lock_release(&odd);
    }
    return has_joined;
}

/* The old lock keeps the file in this phase until the new one is held. */
void ph_readers_move_on(struct ph_pager *pager) {
    struct ph_session *session = &pager->session;
    struct ph_file_lock lock;
    if (session->reader.number != ph_readers_lock(session->phase) &&
        share_lock(pager, session->phase, &lock) == 0) {
        ph_file_lock_release(&session->reader);
        session->reader = lock;
    }
}

/* A reader that takes the lock afterwards finds this phase's header, and gives the lock up. */
bool ph_readers_have_moved_on(struct ph_pager *pager) {
    const uint64_t lock = ph_readers_lock(pager->header.phase - 1);
    const int code = ph_file_try_brief_lock(&pager->file, lock);
    if (code == EAGAIN)
        return PH_FAIL(&pager->error, code, "a reader or a forked child is using the file");
    if (code)
        return ph_pager_fail_lock(pager, code);
    ph_file_release_brief_lock(&pager->file, lock);
    return true;
}

bool ph_readers_exclude(struct ph_pager *pager) {
    if (ph_file_try_brief_lock(&pager->file, ph_readers_lock(0)) != 0)
        return false;
    if (ph_file_try_brief_lock(&pager->file, ph_readers_lock(1)) == 0)
        return true;
    ph_file_release_brief_lock(&pager->file, ph_readers_lock(0));
    return false;
}

void ph_readers_admit(struct ph_pager *pager) {
    ph_file_release_brief_lock(&pager->file, ph_readers_lock(1));
    ph_file_release_brief_lock(&pager->file, ph_readers_lock(0));
}

bool ph_readers_may_exist(struct ph_pager *pager) {
    if (!ph_readers_exclude(pager))
        return true;
    ph_readers_admit(pager);
    return false;
}
