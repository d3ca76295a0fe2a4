#include "core/store/s3.h"

#include "core/store/s3_checksum.h"
#include "core/store/s3_client.h"
#include "core/store/s3_reply.h"
#include "core/util/io.h"

#include <inttypes.h>
#include <stdatomic.h>

#define CRC_HEADER "x-amz-checksum-crc32c"
#define SSE_HEADER "x-amz-server-side-encryption"
/* Below this, MD5 takes less time than the request. */
#define CRC_THRESHOLD (64 * CK_KIB)
#define LARGEST_OBJECT (UINT64_C(5) << 30) /* that one PUT can make */

/* Some servers take a wrong CRC without a word, so it is sent only to those known to check it. */
enum crc_support {
	CRC_UNKNOWN,
	CRC_CHECKED,
	CRC_IGNORED,
};

struct s3 {
	struct ck_backend backend;
	ck_s3_client *client;
	char *location;
	char *root; /* what every key starts with: "", or a path and a slash */
	const char *sse;
	char *kms_key, *storage_class;
	_Atomic enum crc_support crc;
};

static bool send_request(struct s3 *self, const struct ck_s3_request *request, ck_http_reply *reply,
			 GError **error)
{
	static const char *const checking_servers[] = {"AmazonS3", "MinIO", NULL};

	if (!ck_s3_client_send(self->client, request, reply, error))
		return false;
	if (g_strv_contains(checking_servers, ck_http_header(reply, "server"))) {
		atomic_compare_exchange_strong(&self->crc, &(enum crc_support){CRC_UNKNOWN},
					       CRC_CHECKED);
		self->backend.deletes_singly = false;
	}
	return true;
}

static GBytes *s3_get(struct ck_backend *backend, const char *name, uint64_t offset, size_t size,
		      GError **error)
{
	struct s3 *self = (struct s3 *)backend;
	g_autofree char *key = g_strconcat(self->root, name, NULL);
	g_autofree char *range = g_strdup_printf("bytes=%" PRIu64 "-%" PRIu64, offset,
						 offset + MIN(size, LARGEST_OBJECT) - 1);
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	struct ck_s3_request request = {
		.method = "GET", .key = key, .headers = headers, .limit = size};
	g_auto(ck_http_reply) reply = {0};
	GBytes *bytes = NULL;

	ck_http_add_header(headers, "range", range);
	if (!send_request(self, &request, &reply, error) ||
	    !(bytes = ck_s3_read_range(&reply, offset, size, error)))
		ck_fail_within(error, "cannot read %s: ", name);
	return bytes;
}

static void describe_body(GPtrArray *headers, const char *type, GBytes *body, const char *crc)
{
	ck_http_add_header(headers, "content-type", type);
	if (crc) {
		ck_http_add_header(headers, "x-amz-sdk-checksum-algorithm", "CRC32C");
		ck_http_add_header(headers, CRC_HEADER, crc);
	} else {
		g_autofree char *md5 = ck_s3_md5(body);

		ck_http_add_header(headers, "content-md5", md5);
	}
}

static bool read_put(struct s3 *self, const ck_http_reply *reply, const char *crc, GError **error)
{
	if (reply->status == 412 && reply->resent)
		return ck_fail(error, EAGAIN, "the connection was lost before the reply");
	if (reply->status != 200 || g_bytes_get_size(reply->body) ||
	    !*ck_http_header(reply, "etag"))
		return ck_s3_fail(reply, error);
	if (!crc || g_str_equal(ck_http_header(reply, CRC_HEADER), crc))
		return true;
	self->crc = CRC_IGNORED;
	return ck_fail(error, EAGAIN, "the server did not confirm the checksum");
}

static bool put_object(struct s3 *self, const char *name, GBytes *bytes, bool if_absent,
		       GError **error)
{
	/* A create that went unchecked could not be put right by sending it again. */
	bool cheaply =
		!if_absent && self->crc == CRC_CHECKED && g_bytes_get_size(bytes) > CRC_THRESHOLD;
	g_autofree char *crc = cheaply ? ck_s3_crc32c(bytes) : NULL;
	g_autofree char *key = g_strconcat(self->root, name, NULL);
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	struct ck_s3_request request = {
		.method = "PUT", .key = key, .headers = headers, .body = bytes};
	g_auto(ck_http_reply) reply = {0};

	describe_body(headers, "application/octet-stream", bytes, crc);
	if (if_absent)
		ck_http_add_header(headers, "if-none-match", "*");
	else if (self->storage_class)
		ck_http_add_header(headers, "x-amz-storage-class", self->storage_class);
	if (self->sse)
		ck_http_add_header(headers, SSE_HEADER, self->sse);
	if (self->kms_key)
		ck_http_add_header(headers, SSE_HEADER "-aws-kms-key-id", self->kms_key);
	return (send_request(self, &request, &reply, error) &&
		read_put(self, &reply, crc, error)) ||
	       ck_fail_within(error, "cannot write %s%s: ", name,
			      if_absent ? " conditionally (If-None-Match)" : "");
}

static bool s3_put(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error)
{
	return put_object((struct s3 *)backend, name, bytes, false, error);
}

static bool s3_create(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error)
{
	return put_object((struct s3 *)backend, name, bytes, true, error);
}

static bool s3_list(struct ck_backend *backend, const char *folder, const char *cursor,
		    ck_page *page, GError **error)
{
	struct s3 *self = (struct s3 *)backend;
	g_autofree char *prefix = g_strconcat(self->root, folder, *folder ? "/" : "", NULL);
	g_autoptr(GString) query = g_string_new("encoding-type=url&list-type=2");
	g_auto(ck_http_reply) reply = {0};

	ck_http_add_parameter(query, "prefix", prefix);
	if (cursor && strcmp(cursor, query->str) < 0)
		g_string_prepend(g_string_prepend_c(query, '&'), cursor);
	else if (cursor)
		g_string_append_printf(query, "&%s", cursor);

	struct ck_s3_request request = {.method = "GET", .key = "", .query = query->str};
	return (send_request(self, &request, &reply, error) &&
		ck_s3_read_page(&reply, prefix, strlen(self->root), page, error)) ||
	       ck_fail_within(error, "cannot list '%s': ", folder);
}

static bool delete_one(struct s3 *self, const char *name, GError **error)
{
	g_autofree char *key = g_strconcat(self->root, name, NULL);
	g_auto(ck_http_reply) reply = {0};
	g_autoptr(GError) failure = NULL;

	if (!send_request(self, &(struct ck_s3_request){.method = "DELETE", .key = key}, &reply,
			  error))
		return false;
	if (reply.status == 204 || (reply.status == 200 && !g_bytes_get_size(reply.body)))
		return true;
	ck_s3_fail(&reply, &failure);
	return ck_error_is(failure, ENOENT) || ck_fail_with(error, failure);
}

static bool delete_many(struct s3 *self, const char *const *names, size_t count, GError **error)
{
	GString *xml = g_string_new("<Delete><Quiet>true</Quiet>");

	for (size_t i = 0; i < count; i++) {
		g_autofree char *object = g_markup_printf_escaped(
			"<Object><Key>%s%s</Key></Object>", self->root, names[i]);

		g_string_append(xml, object);
	}

	g_autoptr(GBytes) body = g_string_free_to_bytes(g_string_append(xml, "</Delete>"));
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	struct ck_s3_request request = {
		.method = "POST", .key = "", .query = "delete=", .headers = headers, .body = body};
	g_auto(ck_http_reply) reply = {0};

	describe_body(headers, "application/xml", body, NULL);
	return send_request(self, &request, &reply, error) && ck_s3_read_deletion(&reply, error);
}

static bool s3_delete(struct ck_backend *backend, const char *const *names, size_t count,
		      GError **error)
{
	struct s3 *self = (struct s3 *)backend;

	return (count == 1 ? delete_one(self, names[0], error)
			   : delete_many(self, names, count, error)) ||
	       ck_fail_within(error, "cannot delete %s%s: ", names[0],
			      count == 1 ? "" : " and others");
}

/* Proves that the bucket exists, and that it may be listed: else an absent key would give 403. */
static bool s3_prepare(struct ck_backend *backend, GError **error)
{
	g_auto(ck_page) page = {0};

	ck_page_init(&page);
	return s3_list(backend, "log", NULL, &page, error);
}

static void s3_destroy(struct ck_backend *backend)
{
	struct s3 *self = (struct s3 *)backend;

	g_clear_pointer(&self->client, ck_s3_client_free);
	g_free(self->location);
	g_free(self->root);
	g_free(self->kms_key);
	g_free(self->storage_class);
	g_free(self);
}

static bool choose_encryption(struct s3 *self, const struct ck_store_options *options,
			      GError **error)
{
	static const char *const kinds[] = {"AES256", "aws:kms", "aws:kms:dsse"};
	const char *wanted = !options->s3_sse && options->s3_kms_key ? "aws:kms" : options->s3_sse;

	for (size_t i = 0; wanted && i < G_N_ELEMENTS(kinds); i++)
		if (g_ascii_strcasecmp(wanted, kinds[i]) == 0)
			self->sse = kinds[i];
	if (wanted && !self->sse)
		return ck_fail(
			error, EINVAL,
			"server-side encryption must be AES256, aws:kms or aws:kms:dsse, not '%s'",
			wanted);
	self->kms_key = g_strdup(options->s3_kms_key);
	return !self->kms_key || self->sse != kinds[0] ||
	       ck_fail(error, EINVAL, "a KMS key needs server-side encryption aws:kms, not AES256");
}

static bool choose_storage_class(struct s3 *self, const char *wanted, GError **error)
{
	static const char *const archives[] = {"GLACIER", "DEEP_ARCHIVE", NULL};

	self->storage_class = wanted ? g_strdelimit(g_ascii_strup(wanted, -1), "-", '_') : NULL;
	return !wanted || !g_strv_contains(archives, self->storage_class) ||
	       ck_fail(error, EINVAL,
		       "objects of storage class %s cannot be read back at once; GLACIER_IR is the "
		       "coldest that can",
		       self->storage_class);
}

struct ck_backend *ck_s3_backend_new(const ck_url *url, const struct ck_store_options *options,
				     GError **error)
{
	static const struct ck_backend_ops ops = {
		.get = s3_get,
		.put = s3_put,
		.create = s3_create,
		.list = s3_list,
		.delete = s3_delete,
		.prepare = s3_prepare,
		.destroy = s3_destroy,
	};
	struct s3 *self = g_new0(struct s3, 1);

	if (!choose_encryption(self, options, error) ||
	    !choose_storage_class(self, options->s3_storage_class, error) ||
	    !(self->client = ck_s3_client_new(url->authority, options, error))) {
		s3_destroy(&self->backend);
		return NULL;
	}

	const char *endpoint = ck_s3_client_endpoint(self->client);
	g_autofree char *path = ck_path_join(url->authority, url->path);

	self->root = g_strconcat(url->path, *url->path ? "/" : "", NULL);
	self->location = g_strconcat("s3://", path, endpoint ? " at " : NULL, endpoint, NULL);
	self->backend = (struct ck_backend){
		.ops = &ops,
		.location = self->location,
		.unprotected = endpoint && g_str_has_prefix(endpoint, "http:"),
	};
	/* SeaweedFS does not check a list of keys, and would delete one changed on the way. */
	self->backend.deletes_singly = self->backend.unprotected;
	return &self->backend;
}
