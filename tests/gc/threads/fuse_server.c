#include "tests/gc/threads/fuse_server.h"

#include "tests/gc/threads/support.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { LONGEST_TRANSFER = 4096, FILE_NODE = 2, FOLDER_NODE = 3 };

struct fuse_server *server;
static int device;
static atomic_bool has_own_descriptors;

struct request {
    struct fuse_in_header header;
    union {
        struct fuse_read_in read;
        struct fuse_write_in write;
        char name[4 * LONGEST_TRANSFER];
    };
};

static void reply(const struct request *request, int error, void *bytes, size_t size) {
    struct fuse_out_header header = {(uint32_t)(sizeof header + size), -error,
                                     request->header.unique};
    REQUIRE(writev(device, (struct iovec[]){{&header, sizeof header}, {bytes, size}}, 2) > 0);
}

#define REPLY(request, type, ...) reply(request, 0, &(type){__VA_ARGS__}, sizeof(type))

static struct fuse_attr attributes_of(uint64_t node) {
    return (struct fuse_attr){.ino = node,
                              .size = UINT32_MAX,
                              .nlink = 1,
                              .mode = (node == FILE_NODE ? S_IFREG : S_IFDIR) | 0777};
}

/* Nothing is cached, so that every call comes here. */
static void answer(const struct request *request) {
    static char zeroes[LONGEST_TRANSFER];
    switch (request->header.opcode) {
    case FUSE_INIT:
        REPLY(request, struct fuse_init_out, .major = 7, .minor = 26,
              .max_write = LONGEST_TRANSFER);
        break;
    case FUSE_LOOKUP:
        REPLY(request, struct fuse_entry_out, .nodeid = request->name[0] == 'f' ? FILE_NODE : 0,
              .attr = attributes_of(FILE_NODE));
        break;
    case FUSE_MKDIR:
        REPLY(request, struct fuse_entry_out, FOLDER_NODE, .attr = attributes_of(FOLDER_NODE));
        break;
    case FUSE_GETATTR:
    case FUSE_SETATTR:
        REPLY(request, struct fuse_attr_out, .attr = attributes_of(request->header.nodeid));
        break;
    case FUSE_STATFS:
        REPLY(request, struct fuse_statfs_out, .st.bsize = LONGEST_TRANSFER);
        break;
    case FUSE_OPEN:
        REPLY(request, struct fuse_open_out, .open_flags = FOPEN_DIRECT_IO);
        break;
    case FUSE_READ:
        reply(request, 0, zeroes, request->read.size);
        break;
    case FUSE_WRITE:
        REPLY(request, struct fuse_write_out, .size = request->write.size);
        break;
    case FUSE_FLUSH:
    case FUSE_FSYNC:
    case FUSE_RELEASE:
    case FUSE_RENAME:
    case FUSE_UNLINK:
        reply(request, 0, NULL, 0);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        reply(request, ENOSYS, NULL, 0);
    }
}

static bool receive(struct request *request, int milliseconds) {
    return poll(&(struct pollfd){device, POLLIN, 0}, 1, milliseconds) > 0 &&
           read(device, request, sizeof *request) > 0;
}

static bool is_interrupted(void) {
    static struct request other;
    for (int polls = 1; !server->releases && polls != server->most_polls; polls++) {
        if (!receive(&other, 1))
            continue;
        if (other.header.opcode == FUSE_INTERRUPT)
            return true;
        answer(&other);
    }
    return false;
}

static void serve(void *unused) {
    (void)unused;
    static struct request request;
    for (;;) {
        if (!receive(&request, -1))
            continue;
        const bool is_slow = request.header.opcode == server->slow_opcode;
        const bool is_held = is_slow && server->to_hold > 0;
        server->to_hold -= is_held;
        server->arrivals += is_slow;
        if (is_held && is_interrupted()) {
            server->interrupts++;
            AWAIT(!server->defers_aborts);
            reply(&request, EINTR, NULL, 0);
        } else {
            server->answers += is_slow;
            answer(&request);
        }
    }
}

/* A core dump would wait for the clients, and they for the server's thread. */
static void fail_without_core(int signal) {
    _exit(signal);
}

/* If the device stayed open after the server's end, its clients could not even be killed. */
static void serve_in_thread(void) {
    REQUIRE(unshare(CLONE_FILES) == 0);
    handle(SIGABRT, fail_without_core);
    has_own_descriptors = true;
    serve(NULL);
}

void start_fuse_server(bool as_thread) {
    char options[128];
    device = open("/dev/fuse", O_RDWR | O_NONBLOCK);
    (void)snprintf(options, sizeof options,
                   "fd=%d,rootmode=40000,user_id=%u,group_id=%u,max_read=%d", device, getuid(),
                   getgid(), LONGEST_TRANSFER);
    SKIP_UNLESS(device >= 0 && unshare(CLONE_NEWNS) == 0 &&
                    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
                    mount("test", "/tmp", "fuse", 0, options) == 0,
                "FUSE cannot be mounted");
    server = mmap(NULL, sizeof *server, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(server != MAP_FAILED);
    if (as_thread)
        start_worker(serve_in_thread);
    else
        start_child(serve, NULL);
    AWAIT(!as_thread || has_own_descriptors);
    REQUIRE(close(device) == 0 && chdir("/tmp") == 0);
}

void hold_requests(enum fuse_opcode opcode, int count) {
    server->releases = false;
    server->arrivals = server->interrupts = server->answers = 0;
    server->to_hold = count;
    server->slow_opcode = opcode;
}
