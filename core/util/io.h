/* Reads and writes that go on after a signal or a short count. They report through errno. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define CK_KIB ((size_t)1 << 10)
#define CK_MIB ((size_t)1 << 20)
#define CK_GIB ((size_t)1 << 30)

/* What O_DIRECT asks of a buffer's address, and of the offset and size of a transfer. */
#define CK_IO_ALIGNMENT (4 * CK_KIB)

/* As an offset: the descriptor's own position, for pipes. */
#define CK_IO_STREAM ((off_t)-1)

/* Returns fewer than `size` bytes only at the end of the file, or -1. */
ssize_t ck_io_read(int fd, void *bytes, size_t size, off_t offset);
bool ck_io_write(int fd, const void *bytes, size_t size, off_t offset);
