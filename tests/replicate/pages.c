#include "tests/replicate/pages.h"

#include "lib/persist/pager/wal.h"
#include "lib/persist/replicate/send.h"
#include "tests/heap/support/require.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct ph_channel channel;
static struct ph_error error;

static int new_output(void) {
    channel = (struct ph_channel){.output = memfd_create("stream", 0)};
    REQUIRE(channel.output >= 0);
    return channel.output;
}

/* The later commits lengthen the heap, and make some pages absent. */
static void commit(struct ph_pager *pager, struct choices *choices, size_t number, size_t pages) {
    const uint64_t slices = PH_GROUP_SLICES * (1 + number / 3);
    REQUIRE(ph_wal_begin(pager));
    for (unsigned stream = 0; stream < PH_REPLICATED_STREAMS; stream++) {
        const size_t count = stream == PH_STREAM_DATA ? pages * number : 2;
        for (size_t index = 0; index < count; index++) {
            uint64_t words[PH_PAGE / sizeof(uint64_t)] = {choose(choices, SIZE_MAX) | 1};
            const uint64_t at = index + 1 < count ? index : ph_stream_length(stream, slices) - 1;
            if (!index || !one_in(choices, 4))
                REQUIRE(ph_wal_put(pager, ph_page_in(stream, at),
                                   index && one_in(choices, 4) ? NULL : words));
        }
    }
    REQUIRE(ph_wal_end(pager, true, slices));
}

static int send_stream(struct ph_sender *sender, struct ph_pager *pager) {
    struct ph_view view;
    const int stream = new_output();
    sender->channel = &channel;
    sender->increments = 0;
    REQUIRE(ph_view_start(&view, pager, NULL, &error) &&
            ph_send(sender, &view, pager->session.state.commit, PH_INCREMENT_IS_LAST));
    return stream;
}

struct history make_history(const char *path, uint64_t seed, size_t pages) {
    static struct ph_pager pager;
    static struct ph_sender whole, increments;
    struct history history = {0};
    struct choices choices = {.seed = seed};
    REQUIRE(ph_pager_create(&pager, path, UINT64_C(1) << 36) && ph_pager_open(&pager, path, true));
    for (size_t number = 1; number <= COMMITS; number++) {
        commit(&pager, &choices, number, pages);
        history.contents[number] = contents_of(path);
        history.whole[number] = send_stream(&whole, &pager);
        history.increment[number] = send_stream(&increments, &pager);
        history.sums[number] = new_output();
        REQUIRE(ph_sums_write(&whole.sums, &channel, &error));
        ph_sender_free(&whole);
    }
    ph_sender_free(&increments);
    ph_pager_close(&pager);
    REQUIRE(unlink(path) == 0);
    return history;
}

uint64_t contents_of(const char *path) {
    static struct ph_pager pager;
    uint64_t hash = 0, words[PH_PAGE / sizeof(uint64_t)];
    if (access(path, F_OK) != 0)
        return 0;
    REQUIRE(ph_pager_open(&pager, path, false));
    PH_FOR_EACH_HEAP_PAGE (page, pager.session.state.slices) {
        struct ph_page_version version;
        REQUIRE(ph_pager_locate(&pager, page, PH_LATEST, &version));
        if (version.checksum == PH_ABSENT)
            continue;
        REQUIRE(ph_pager_read(&pager, page, PH_LATEST, words));
        hash = scramble(hash ^ page);
        for (size_t index = 0; index < COUNT(words); index++)
            hash = hash * 31 + words[index];
    }
    ph_pager_close(&pager);
    return hash;
}

int receive_from(int stream, const char *path, bool forces) {
    static struct ph_receiver receiver;
    REQUIRE(lseek(stream, 0, SEEK_SET) == 0);
    channel = (struct ph_channel){.input = stream};
    receiver.path = path;
    receiver.channel = &channel;
    receiver.forces = forces;
    bool succeeded = true;
    while (succeeded && !ph_receiver_is_done(&receiver))
        succeeded = ph_receive(&receiver);
    const int code = succeeded ? 0 : receiver.pager.error.code;
    REQUIRE(succeeded || (code && receiver.pager.error.text.length));
    ph_receiver_close(&receiver);
    return code;
}
