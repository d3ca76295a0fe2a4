#include "tests/sim/bucket.h"

#include "core/store/backend.h"
#include "tests/sim/world.h"

#define PAGE_SIZE 16

struct connection {
	struct ck_backend backend;
	bucket *store;
	struct link link;
};

/* A put, create or delete. */
struct request {
	bucket *store;
	enum verb verb;
	char **names;
	GBytes *bytes;
	int64_t lateness;
};

static const char *const verbs[] = {"get", "put", "create", "list", "delete"};
static const char *const fates[] = {"", " (dropped)", " (reply lost)", " (late)", " (refused)"};

static int compare_names(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

bucket *bucket_new(void)
{
	bucket *store = g_new0(bucket, 1);

	store->objects =
		g_tree_new_full(compare_names, NULL, g_free, (GDestroyNotify)g_bytes_unref);
	return store;
}

void bucket_free(bucket *store)
{
	g_tree_unref(store->objects);
	g_free(store);
}

void bucket_put(bucket *store, const char *name, GBytes *bytes)
{
	g_tree_replace(store->objects, g_strdup(name), g_bytes_ref(bytes));
}

void bucket_restore(bucket *to, const bucket *from)
{
	g_tree_remove_all(to->objects);
	for (GTreeNode *each = g_tree_node_first(from->objects); each;
	     each = g_tree_node_next(each))
		bucket_put(to, g_tree_node_key(each), g_tree_node_value(each));
}

bucket *bucket_copy(const bucket *original)
{
	bucket *copy = bucket_new();

	bucket_restore(copy, original);
	return copy;
}

GPtrArray *bucket_names(const bucket *store, const char *prefix)
{
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

	for (GTreeNode *each = g_tree_lower_bound(store->objects, prefix);
	     each && g_str_has_prefix(g_tree_node_key(each), prefix); each = g_tree_node_next(each))
		g_ptr_array_add(names, g_strdup(g_tree_node_key(each)));
	return names;
}

static int64_t delay(const struct connection *connection, enum fate fate)
{
	const struct link *link = &connection->link;

	return link->delay ? link->delay(link->context, fate) : 0;
}

static void travel(const struct connection *connection)
{
	int64_t time = delay(connection, DELIVERED);

	if (time)
		ck_clock_sleep(time);
}

static enum fate arrive(const struct connection *connection, enum verb verb, const char *name)
{
	const struct link *link = &connection->link;

	travel(connection);
	if (!link->decide)
		return DELIVERED;

	enum fate fate = link->decide(link->context, verb, name);
	world_trace("%s %s%s%s", verbs[verb], name, fates[fate],
		    verb != LIST && g_tree_lookup(connection->store->objects, name) ? " +" : "");
	return fate;
}

static bool reply(const struct connection *connection, enum fate fate, GError **error)
{
	travel(connection);
	return fate == DELIVERED ||
	       ck_fail(error, fate == REFUSED ? EHOSTUNREACH : EAGAIN, "no answer%s", fates[fate]);
}

static GBytes *get(struct ck_backend *backend, const char *name, uint64_t offset, size_t size,
		   GError **error)
{
	struct connection *connection = (struct connection *)backend;
	enum fate fate = arrive(connection, GET, name);
	GBytes *object = g_tree_lookup(connection->store->objects, name);
	size_t length = object ? g_bytes_get_size(object) : 0, start = MIN(offset, length);
	g_autoptr(GBytes) bytes =
		object ? g_bytes_new_from_bytes(object, start, MIN(size, length - start)) : NULL;

	if (!reply(connection, fate, error))
		return NULL;
	if (!bytes)
		g_set_error(error, CK_ERROR, ENOENT, "%s does not exist", name);
	return g_steal_pointer(&bytes);
}

static bool list(struct ck_backend *backend, const char *folder, const char *cursor, ck_page *page,
		 GError **error)
{
	struct connection *connection = (struct connection *)backend;
	enum fate fate = arrive(connection, LIST, cursor ? cursor : folder);
	g_autofree char *prefix = g_strconcat(folder, *folder ? "/" : "", NULL);

	for (GTreeNode *each =
		     g_tree_lower_bound(connection->store->objects, cursor ? cursor : prefix);
	     each && g_str_has_prefix(g_tree_node_key(each), prefix) && !page->next;
	     each = g_tree_node_next(each)) {
		if (page->objects->len == PAGE_SIZE)
			page->next = g_strdup(g_tree_node_key(each));
		else
			ck_page_add(page, g_tree_node_key(each),
				    g_bytes_get_size(g_tree_node_value(each)), 0);
	}
	return reply(connection, fate, error);
}

/* False if a create finds its name taken. A delete that is not `whole` misses some names. */
static bool carry_out(const struct request *request, bool whole)
{
	bucket *store = request->store;

	if (request->verb == CREATE && g_tree_lookup(store->objects, request->names[0]))
		return false;
	for (char **name = request->names; *name; name++) {
		if (request->verb != DELETE)
			bucket_put(store, *name, request->bytes);
		else if (whole || world_one_in(2))
			g_tree_remove(store->objects, *name);
	}
	if (store->changed)
		store->changed(store->context);
	return true;
}

static void free_request(struct request *request)
{
	g_strfreev(request->names);
	g_bytes_unref(request->bytes);
	g_free(request);
}

static void *land_late(void *context)
{
	struct request *request = context;

	ck_clock_sleep(request->lateness);
	world_trace("late %s %s", verbs[request->verb], request->names[0]);
	carry_out(request, true);
	free_request(request);
	return NULL;
}

static bool change(struct ck_backend *backend, enum verb verb, const char *const *names,
		   size_t count, GBytes *bytes, GError **error)
{
	struct connection *connection = (struct connection *)backend;
	enum fate fate = arrive(connection, verb, names[0]);
	struct request *request = g_new(struct request, 1);
	bool taken = false;

	*request = (struct request){connection->store, verb, g_new0(char *, count + 1),
				    bytes ? g_bytes_ref(bytes) : NULL,
				    fate == LATE ? delay(connection, LATE) : 0};
	for (size_t i = 0; i < count; i++)
		request->names[i] = g_strdup(names[i]);
	if (fate == DELIVERED || fate == REPLY_LOST)
		taken = !carry_out(request, fate == DELIVERED);
	if (fate == LATE)
		world_spawn(land_late, request);
	else
		free_request(request);
	return reply(connection, fate, error) &&
	       (!taken || ck_fail(error, EEXIST, "%s exists", names[0]));
}

static bool put(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error)
{
	return change(backend, PUT, &name, 1, bytes, error);
}

static bool create(struct ck_backend *backend, const char *name, GBytes *bytes, GError **error)
{
	return change(backend, CREATE, &name, 1, bytes, error);
}

static bool erase(struct ck_backend *backend, const char *const *names, size_t count,
		  GError **error)
{
	return change(backend, DELETE, names, count, NULL, error);
}

static void destroy(struct ck_backend *backend)
{
	g_free(backend);
}

ck_store *bucket_connect(bucket *store, const struct link *link)
{
	static const struct ck_backend_ops ops = {
		.get = get,
		.put = put,
		.create = create,
		.list = list,
		.delete = erase,
		.destroy = destroy,
	};
	struct connection *connection = g_new(struct connection, 1);

	*connection = (struct connection){
		{.ops = &ops, .location = "memory"}, store, link ? *link : (struct link){0}};
	return ck_store_new(&connection->backend, &(struct ck_store_options){0});
}
