#include "core/util/io.h"

#include <errno.h>
#include <unistd.h>

ssize_t ck_io_read(int fd, void *bytes, size_t size, off_t offset)
{
	size_t done = 0;

	while (done < size) {
		char *at = (char *)bytes + done;
		ssize_t count = offset == CK_IO_STREAM
					? read(fd, at, size - done)
					: pread(fd, at, size - done, offset + (off_t)done);
		if (count == 0)
			break;
		if (count > 0)
			done += count;
		else if (errno != EINTR)
			return -1;
	}
	return (ssize_t)done;
}

bool ck_io_write(int fd, const void *bytes, size_t size, off_t offset)
{
	size_t done = 0;

	while (done < size) {
		const char *at = (const char *)bytes + done;
		ssize_t count = offset == CK_IO_STREAM
					? write(fd, at, size - done)
					: pwrite(fd, at, size - done, offset + (off_t)done);
		if (count >= 0)
			done += count;
		else if (errno != EINTR)
			return false;
	}
	return true;
}
