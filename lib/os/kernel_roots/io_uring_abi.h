/* The kernel's interface to io_uring, which older headers lack in part. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PH_CQ_OFFSET = 0x8000000, PH_SQES_OFFSET = 0x10000000 };

enum {
    PH_SETUP_SQPOLL = 1 << 1,
    PH_SETUP_SQE128 = 1 << 10,
    PH_SETUP_CQE32 = 1 << 11,
    PH_SETUP_NO_SQARRAY = 1 << 16,
    /* The later flags change how entries are laid out or counted. */
    PH_SETUP_KNOWN_FLAGS = (1 << 18) - 1,
};

enum {
    PH_OP_READV = 1,
    PH_OP_WRITEV = 2,
    PH_OP_READ_FIXED = 4,
    PH_OP_WRITE_FIXED = 5,
    PH_OP_POLL_REMOVE = 7,
    PH_OP_SENDMSG = 9,
    PH_OP_RECVMSG = 10,
    PH_OP_READ = 22,
    PH_OP_WRITE = 23,
    PH_OP_SEND = 26,
    PH_OP_EPOLL_CTL = 29,
    PH_OP_PROVIDE_BUFFERS = 31,
    PH_OP_MSG_RING = 40,
    PH_OP_URING_CMD = 46,
    PH_OP_SEND_ZC = 47,
    PH_OP_SENDMSG_ZC = 48,
    PH_OP_FUTEX_WAITV = 53,
    PH_KNOWN_OPS = 63,
};

struct ph_sqe {
    uint8_t opcode, flags;
    uint16_t priority;
    int32_t descriptor;
    uint64_t address2; /* or a file offset */
    uint64_t address;
    uint32_t length, operation_flags;
    uint64_t user_data;
    uint64_t indexes;
    uint64_t address3, rest; /* or the start of a command */
};

enum { PH_CQE_HAS_BUFFER = 1 << 0, PH_CQE_HAS_MORE = 1 << 1, PH_CQE_SOCKET_NOT_EMPTY = 1 << 2 };

struct ph_cqe {
    uint64_t user_data;
    uint32_t result, flags;
};

static inline size_t ph_sqe_size(uint32_t setup_flags) {
    return sizeof(struct ph_sqe) * (setup_flags & PH_SETUP_SQE128 ? 2 : 1);
}

static inline size_t ph_cqe_size(uint32_t setup_flags) {
    return sizeof(struct ph_cqe) * (setup_flags & PH_SETUP_CQE32 ? 2 : 1);
}
