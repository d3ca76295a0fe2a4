/*
 * A file is visible from its first byte, and a DataNode closes a half-sent one as if it were whole.
 * So an object is written under a temporary name and then renamed, which never overwrites.
 */
#include "core/store/hdfs.h"

#include "core/store/hdfs_client.h"
#include "core/store/hdfs_reply.h"

#include <inttypes.h>

/*
 * DataNodes do not sync unless asked. The group is the directory's, and gets at the file only if
 * the repository's directory lets it.
 */
#define CREATE "op=CREATE&overwrite=false&createflag=CREATE,SYNC_BLOCK&permission=640"

struct hdfs {
	struct ck_backend backend;
	ck_hdfs_client *client;
	char *location;
	char *root; /* without its first slash */
};

static char *path_of(const struct hdfs *self, const char *name)
{
	g_autofree char *path = ck_path_join(self->root, name);

	return g_strconcat("/", path, NULL);
}

/* `request` has a name in the repository for its path. */
static bool send_request(struct hdfs *self, struct ck_hdfs_request request, ck_http_reply *reply,
			 GError **error)
{
	g_autofree char *path = path_of(self, request.path);

	request.path = path;
	return ck_hdfs_client_send(self->client, &request, reply, error);
}

static bool ask_boolean(struct hdfs *self, const char *method, const char *name, const char *query,
			bool *answer, GError **error)
{
	struct ck_hdfs_request request = {.method = method, .path = name, .query = query};
	g_auto(ck_http_reply) reply = {0};

	return send_request(self, request, &reply, error) &&
	       ck_hdfs_read_boolean(&reply, answer, error);
}

static bool ask_length(struct hdfs *self, const char *name, uint64_t *length, GError **error)
{
	struct ck_hdfs_request request = {
		.method = "GET", .path = name, .query = "op=GETFILESTATUS"};
	g_auto(ck_http_reply) reply = {0};

	return send_request(self, request, &reply, error) &&
	       ck_hdfs_read_length(&reply, length, error);
}

static bool remove_file(struct hdfs *self, const char *name, bool *existed, GError **error)
{
	return ask_boolean(self, "DELETE", name, "op=DELETE&recursive=false", existed, error);
}

static GBytes *hdfs_get(struct ck_backend *backend, const char *name, uint64_t offset, size_t size,
			GError **error)
{
	struct hdfs *self = (struct hdfs *)backend;
	g_autofree char *query = g_strdup_printf(
		"op=OPEN&offset=%" PRIu64 "&length=%zu&buffersize=262144", offset, size);
	struct ck_hdfs_request request = {
		.method = "GET", .path = name, .query = query, .limit = size};
	g_auto(ck_http_reply) reply = {0};
	uint64_t length;

	if (send_request(self, request, &reply, error)) {
		if (reply.status == 200 && g_str_has_prefix(ck_http_header(&reply, "content-type"),
							    "application/octet-stream"))
			return g_bytes_ref(reply.body);
		/* Reading past the end gives an exception like any other. */
		if (offset && reply.status != 404 && ask_length(self, name, &length, NULL) &&
		    length <= offset)
			return g_bytes_new(NULL, 0);
		ck_hdfs_fail(&reply, error);
	}
	ck_fail_within(error, "cannot read %s: ", name);
	return NULL;
}

/* There is no upload checksum, so the length is all that can be checked. */
static bool upload(struct hdfs *self, const char *name, GBytes *bytes, GError **error)
{
	struct ck_hdfs_request request = {
		.method = "PUT", .path = name, .query = CREATE, .body = bytes};
	g_auto(ck_http_reply) reply = {0};
	uint64_t length;

	if (!send_request(self, request, &reply, error))
		return false;
	if (reply.status != 201)
		return ck_hdfs_fail(&reply, error);
	return ask_length(self, name, &length, error) &&
	       (length == g_bytes_get_size(bytes) || ck_fail(error, EAGAIN, "it arrived short"));
}

/*
 * RENAME says only "false", whether the target exists or the source is gone, as it is when the
 * request was applied twice. Deleting the source tells the two apart.
 */
static bool publish(struct hdfs *self, const char *temporary, const char *name, GError **error)
{
	g_autofree char *destination = path_of(self, name);
	g_autoptr(GString) query = g_string_new("op=RENAME");
	bool renamed, left_over;
	uint64_t length;

	ck_http_add_parameter(query, "destination", destination);
	if (!ask_boolean(self, "PUT", temporary, query->str, &renamed, error))
		return false;
	if (renamed)
		return true;
	if (!remove_file(self, temporary, &left_over, error) ||
	    !ask_length(self, name, &length, error))
		return false;
	return ck_fail(error, left_over ? EEXIST : EAGAIN,
		       left_over ? "it exists" : "the reply to its renaming was lost");
}

static bool hdfs_create(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error)
{
	struct hdfs *self = (struct hdfs *)backend;
	g_autofree char *temporary = ck_temporary_name(name);
	g_autoptr(GError) failure = NULL;

	if (upload(self, temporary, bytes, &failure) && publish(self, temporary, name, &failure))
		return true;
	if (ck_error_is(failure, ENOENT))
		failure->code = EAGAIN;
	else if (ck_error_is(failure, EDQUOT))
		remove_file(self, temporary, &(bool){false}, NULL);
	return ck_fail(error, failure->code, "cannot write %s: %s", name, failure->message);
}

static bool hdfs_put(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error)
{
	g_autoptr(GError) failure = NULL;

	return hdfs_create(backend, name, bytes, &failure) || ck_error_is(failure, EEXIST) ||
	       ck_fail_with(error, failure);
}

static bool hdfs_list(struct ck_backend *backend, const char *folder, const char *cursor,
		      ck_page *page, GError **error)
{
	g_autoptr(GString) query = g_string_new("op=LISTSTATUS_BATCH");
	g_auto(ck_http_reply) reply = {0};
	g_autoptr(GError) failure = NULL;

	if (cursor)
		ck_http_add_parameter(query, "startAfter", cursor);

	struct ck_hdfs_request request = {.method = "GET", .path = folder, .query = query->str};
	return (send_request((struct hdfs *)backend, request, &reply, &failure) &&
		ck_hdfs_read_page(&reply, folder, page, &failure)) ||
	       ck_error_is(failure, ENOENT) ||
	       ck_fail(error, failure->code, "cannot list '%s': %s", folder, failure->message);
}

static bool hdfs_delete(struct ck_backend *backend, const char *const *names, size_t count,
			GError **error)
{
	return remove_file((struct hdfs *)backend, names[0], &(bool){false}, error) ||
	       ck_fail_within(error, "cannot delete %s: ", names[0]);
}

static bool hdfs_prepare(struct ck_backend *backend, GError **error)
{
	bool made;

	if (!ask_boolean((struct hdfs *)backend, "PUT", "", "op=MKDIRS&permission=700", &made,
			 error))
		return ck_fail_within(error, "cannot make the directory: ");
	return made || ck_fail(error, EIO, "the NameNode did not make the directory");
}

static void hdfs_destroy(struct ck_backend *backend)
{
	struct hdfs *self = (struct hdfs *)backend;

	ck_hdfs_client_free(self->client);
	g_free(self->location);
	g_free(self->root);
	g_free(self);
}

struct ck_backend *ck_hdfs_backend_new(const ck_url *url, const struct ck_store_options *options,
				       GError **error)
{
	static const struct ck_backend_ops ops = {
		.get = hdfs_get,
		.put = hdfs_put,
		.create = hdfs_create,
		.list = hdfs_list,
		.delete = hdfs_delete,
		.prepare = hdfs_prepare,
		.destroy = hdfs_destroy,
		.needs_sweep = true,
	};
	ck_hdfs_client *client = ck_hdfs_client_new(url, options, error);
	if (!client)
		return NULL;

	bool secure = url->scheme == CK_SCHEME_SWEBHDFS;
	char *location = g_strdup_printf("%s://%s/%s", secure ? "swebhdfs" : "webhdfs",
					 url->authority, url->path);
	struct hdfs *self = g_new(struct hdfs, 1);

	*self = (struct hdfs){
		.backend = {.ops = &ops,
			    .location = location,
			    .unprotected = !secure,
			    .deletes_singly = true},
		.client = client,
		.location = location,
		.root = g_strdup(url->path),
	};
	return &self->backend;
}
