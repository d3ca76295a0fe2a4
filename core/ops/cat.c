#include "core/ops/restore.h"

#include "core/data/flow.h"

struct output {
	int fd;
	uint64_t at;
};

static bool put(struct output *output, const void *bytes, size_t size, GError **error)
{
	if (!ck_io_write(output->fd, bytes, size, CK_IO_STREAM))
		return ck_fail_errno(error, "cannot write the output");
	output->at += size;
	return true;
}

static bool put_zeros_up_to(struct output *output, uint64_t end, GError **error)
{
	static const uint8_t zeros[64 * CK_KIB];

	while (output->at < end)
		if (!put(output, zeros, MIN(sizeof(zeros), end - output->at), error))
			return false;
	return true;
}

static bool put_pieces(void *output, uint64_t offset, const struct iovec *pieces, size_t count,
		       GError **error)
{
	if (!put_zeros_up_to(output, offset, error))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!put(output, pieces[i].iov_base, pieces[i].iov_len, error))
			return false;
	return true;
}

static bool keep_open(void *output, bool whole, GError **error)
{
	return true;
}

bool ck_cat(ck_repo *repo, const char *path, const ck_entry *entry, int fd, GError **error)
{
	static const struct ck_flow_sink sink = {put_pieces, keep_open, NULL, true};

	if (S_ISDIR(entry->mode))
		return ck_fail(error, EISDIR, "%s is a directory; `ckptfs ls` shows what is in it",
			       path);
	if (S_ISLNK(entry->mode))
		return ck_fail(error, EINVAL, "%s is a symlink to %s", path, entry->target);
	if (!S_ISREG(entry->mode))
		return ck_fail(error, EINVAL, "%s is not a regular file", path);

	struct output output = {.fd = fd};
	g_autoptr(ck_flow) flow = ck_flow_new(repo->reader, &sink);
	return ck_check_whole(path, entry, error) &&
	       ck_flow_add(flow, path, &entry->content, &output, error) &&
	       ck_flow_finish(flow, error) && put_zeros_up_to(&output, entry->content.size, error);
}
