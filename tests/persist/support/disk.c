#include "tests/persist/support/disk.h"

#include "tests/persist/support/files.h"
#include "tests/system_calls.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

enum { BLOCK = 4096, SECTOR = 512, MAX_BLOCKS = 16384, MAX_CHANGES = 65536 };

struct disk disk = {.is_off = true};

/* Blocks are never changed, so equal addresses mean equal contents. NULL is a hole. */
struct block {
    struct block *older;
    char bytes[BLOCK];
};

struct file {
    bool exists;
    size_t length; /* in blocks */
    const struct block *blocks[MAX_BLOCKS];
};

static struct block *newest_block;
static struct file cached, synced, cut, on_cut_path;
static struct change {
    size_t index;
    const struct block *block;
} changes[MAX_CHANGES];
static size_t change_count;
static bool is_set_aside[MAX_BLOCKS];

static struct block *new_block(const void *bytes) {
    static const char zeroes[BLOCK];
    struct block *block = malloc(sizeof *block);
    REQUIRE(block);
    memcpy(block->bytes, bytes ? bytes : zeroes, BLOCK);
    block->older = newest_block;
    return newest_block = block;
}

void disk_reset(uint64_t seed) {
    for (struct block *older; newest_block; newest_block = older) {
        older = newest_block->older;
        free(newest_block);
    }
    cached = synced = on_cut_path = (struct file){0};
    change_count = 0;
    memset(is_set_aside, 0, sizeof is_set_aside);
    unlink(LIVE_PATH);
    unlink(CUT_PATH);
    disk = (struct disk){.choices.seed = seed};
}

void disk_adopt_file(void) {
    static const char zeroes[BLOCK];
    char bytes[BLOCK];
    cached =
        (struct file){.exists = true, .length = (size_t)file_status(LIVE_PATH).st_size / BLOCK};
    REQUIRE(cached.length <= MAX_BLOCKS);
    for (size_t index = 0; index < cached.length; index++) {
        read_at(LIVE_PATH, index * BLOCK, bytes, BLOCK);
        cached.blocks[index] = memcmp(bytes, zeroes, BLOCK) != 0 ? new_block(bytes) : NULL;
    }
    synced = cached;
}

static void note_change(size_t index, const struct block *block) {
    REQUIRE(index < cached.length && change_count < MAX_CHANGES);
    if (block || cached.blocks[index])
        changes[change_count++] = (struct change){index, block};
    cached.blocks[index] = block;
}

static const struct block *garble(const struct block *old, const struct block *new) {
    struct block *block = new_block(new ? new->bytes : NULL);
    char *sector = block->bytes + SECTOR * choose(&disk.choices, BLOCK / SECTOR);
    if (old && one_in(&disk.choices, 2))
        memcpy(sector, old->bytes + (sector - block->bytes), SECTOR);
    else
        memset(sector, 0x5a, SECTOR);
    return block;
}

/* Writes only the blocks in which `has` differs from `wanted`. */
static void store_file(const char *path, struct file *has, const struct file *wanted) {
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    REQUIRE(file >= 0 && ftruncate(file, (off_t)(wanted->length * BLOCK)) == 0);
    for (size_t index = 0; index < wanted->length; index++) {
        static const struct block hole;
        const struct block *block = wanted->blocks[index];
        if (block != (index < has->length ? has->blocks[index] : NULL))
            REQUIRE(pwrite(file, (block ? block : &hole)->bytes, BLOCK, (off_t)(index * BLOCK)) ==
                    BLOCK);
        has->blocks[index] = block;
    }
    has->length = wanted->length;
    close(file);
}

bool disk_imagine_cut(void) {
    struct choices *choices = &disk.choices;
    /* From losing nearly all to losing one block in many. */
    const size_t losses[] = {15, 8, 4, 1, 0};
    const size_t loss = losses[choose(choices, COUNT(losses))];
    const size_t victim = choose(choices, change_count + 1);
    cut.exists = synced.exists || (cached.exists && one_in(choices, 2));
    cut.length = one_in(choices, 2) ? cached.length : synced.length;
    memcpy(cut.blocks, synced.blocks, cached.length * sizeof(const struct block *));
    for (size_t index = 0; index < change_count; index++) {
        const struct block **block = &cut.blocks[changes[index].index];
        if (index != victim && choose(choices, 16) >= loss)
            *block = changes[index].block;
        else if (one_in(choices, 2))
            *block = garble(*block, changes[index].block);
    }
    store_file(CUT_PATH, &on_cut_path, &cut);
    return cut.exists;
}

void disk_suffer_cut(void) {
    unlink(LIVE_PATH);
    cached = (struct file){.exists = cut.exists};
    if (cut.exists)
        store_file(LIVE_PATH, &cached, &cut);
    synced = cached;
    change_count = 0;
}

static void watch(void) {
    disk.is_off = true;
    if (disk.watch)
        disk.watch();
    disk.is_off = false;
}

static long fail(int code) {
    errno = code;
    return -1;
}

static bool is_current_directory(int descriptor) {
    struct stat status;
    return fstat(descriptor, &status) == 0 && status.st_ino == file_status(".").st_ino;
}

static long take_sync(long number, int descriptor) {
    watch();
    if (disk.is_dead)
        return fail(EIO);
    if (disk.skips_sync && disk.skips_sync())
        return 0;
    if (number == SYS_syncfs || (number == SYS_fsync && is_current_directory(descriptor)))
        synced.exists = cached.exists;
    if (number != SYS_fsync) {
        for (size_t index = 0; index < change_count; index++)
            synced.blocks[changes[index].index] = changes[index].block;
        synced.length = cached.length;
        change_count = 0;
    }
    return 0;
}

static void note_call(long number, const long *values) {
    const size_t second = (size_t)values[1], third = (size_t)values[2], fourth = (size_t)values[3];
    if (number == SYS_pwrite64) {
        REQUIRE(third % BLOCK == 0 && fourth % BLOCK == 0);
        for (size_t done = 0; done < third; done += BLOCK)
            note_change((fourth + done) / BLOCK, new_block((const char *)second + done));
    } else if (number == SYS_fallocate) {
        for (size_t index = third / BLOCK; index < (third + fourth) / BLOCK; index++)
            if (!(is_set_aside[index] = !(second & FALLOC_FL_PUNCH_HOLE)))
                note_change(index, NULL);
    } else if (number == SYS_ftruncate) {
        REQUIRE(second / BLOCK >= cached.length && second / BLOCK <= MAX_BLOCKS);
        cached.length = second / BLOCK;
    } else {
        cached.exists = true;
    }
    watch();
}

static bool takes_room(long number, const long *values) {
    if (disk.copies_on_write && number == SYS_pwrite64)
        return true;
    const bool fills = number == SYS_fallocate && !(values[1] & FALLOC_FL_PUNCH_HOLE);
    const size_t from = (size_t)values[fills ? 2 : 3], size = (size_t)values[fills ? 3 : 2];
    for (size_t done = 0; (fills || number == SYS_pwrite64) && done < size; done += BLOCK)
        if (!cached.blocks[(from + done) / BLOCK] && !is_set_aside[(from + done) / BLOCK])
            return true;
    return false;
}

static long intercept(long number, long values[SYSTEM_CALL_ARGUMENTS]) {
    const bool syncs = number == SYS_fdatasync || number == SYS_fsync || number == SYS_syncfs;
    const bool writes = number == SYS_pwrite64 || number == SYS_fallocate ||
                        number == SYS_ftruncate || number == SYS_renameat2;
    if (number == SYS_sync_file_range || (syncs && disk.is_off))
        return 0;
    if (!disk.is_off && (syncs || writes || number == SYS_pread64 || number == SYS_openat)) {
        if (disk.is_dead)
            return fail(EIO);
        if (++disk.calls == disk.fail_at) {
            disk.sync_has_failed |= syncs;
            return fail(disk.code);
        }
        if (disk.is_full && takes_room(number, values))
            return fail(ENOSPC);
        if (syncs)
            return take_sync(number, (int)values[0]);
        /* A disk that fills up in the middle of a write takes some of it. */
        if (number == SYS_pwrite64 && disk.calls + 1 == disk.fail_at && values[2] > BLOCK)
            values[2] -= BLOCK;
    }
    const long result =
        __real_syscall(number, values[0], values[1], values[2], values[3], values[4], values[5]);
    if (!disk.is_off && writes && result >= 0)
        note_call(number, values);
    return result;
}
