/* A file's bytes: one chunk, or a tree of chunks that list chunks. */
#pragma once
#include "core/format/id.h"
#include "core/format/wire.h"

#define CK_CONTENT_HEIGHT_MAX 12
#define CK_CONTENT_SIZE_MAX (UINT64_C(1) << 50)
#define CK_LIST_MAX 1024

struct ck_content {
	struct ck_id id; /* zero for a hole, and so for an empty file */
	uint64_t size;
	uint8_t height; /* 0 if `id` names the bytes themselves, else a list of lower parts */
};

void ck_content_encode(GByteArray *out, const struct ck_content *content);
struct ck_content ck_content_decode(struct ck_wire *in);

GBytes *ck_list_encode(const struct ck_content *parts, size_t count);
/* The parts of `list`, as struct ck_content. They must be lower, add up, and not all be holes. */
GArray *ck_list_decode(struct ck_span bytes, const struct ck_content *list, GError **error);
