library_sources += \
	lib/os/kernel_roots/aio.c lib/os/kernel_roots/aio.h \
	lib/os/kernel_roots/descriptors.c lib/os/kernel_roots/descriptors.h \
	lib/os/kernel_roots/epoll.c lib/os/kernel_roots/epoll.h \
	lib/os/kernel_roots/epoll_mirror.c lib/os/kernel_roots/epoll_mirror.h \
	lib/os/kernel_roots/io_uring.c lib/os/kernel_roots/io_uring.h \
	lib/os/kernel_roots/io_uring_abi.h \
	lib/os/kernel_roots/io_uring_calls.c lib/os/kernel_roots/io_uring_calls.h \
	lib/os/kernel_roots/io_uring_mirror.c lib/os/kernel_roots/io_uring_mirror.h \
	lib/os/kernel_roots/libc_calls.c lib/os/kernel_roots/libc_calls.h \
	lib/os/kernel_roots/liburing_calls.c \
	lib/os/kernel_roots/kernel_roots.c lib/os/kernel_roots/kernel_roots.h \
	lib/os/kernel_roots/queued_bytes.c lib/os/kernel_roots/queued_bytes.h \
	lib/os/kernel_roots/requests.c lib/os/kernel_roots/requests.h
