#include "core/ops/access.h"

#include "core/util/random.h"

#include <openssl/crypto.h>

#define KEY_ID_SIZE 8

/* The config, and the wrapped key that opened it. */
typedef struct {
	GBytes *config;
	GBytes *key;
} ck_pass;

static void clear_pass(ck_pass *pass)
{
	g_clear_pointer(&pass->config, g_bytes_unref);
	g_clear_pointer(&pass->key, g_bytes_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_pass, clear_pass)

static bool check_unused(ck_store *store, GError **error)
{
	g_autoptr(GError) failure = NULL;
	g_autoptr(GBytes) config = ck_store_get(store, CK_CONFIG, CK_CONFIG_LIMIT, &failure);

	if (!ck_error_is(failure, ENOENT) && !ck_error_is(failure, EFBIG) && !config)
		return ck_fail_with(error, failure);
	if (!ck_error_is(failure, ENOENT))
		return ck_fail(error, EEXIST, "%s holds a repository already",
			       ck_store_location(store));

	for (const char *const *folder = (const char *const[]){CK_LOG, CK_BASE, NULL}; *folder;
	     folder++) {
		g_autoptr(GPtrArray) objects = ck_store_list(store, *folder, error);
		if (!objects)
			return false;
		for (size_t i = 0; i < objects->len; i++)
			if (ck_log_name_parse(*folder,
					      ((struct ck_object *)objects->pdata[i])->name,
					      &(uint64_t){0}))
				return ck_fail(
					error, EEXIST,
					"%s holds a repository that has lost its config; put that "
					"back, or choose another place",
					ck_store_location(store));
	}
	return true;
}

bool ck_access_add_key(ck_store *store, const struct ck_config *config, const uint8_t *master,
		       const struct ck_secret *secret, char **id, GError **error)
{
	uint8_t random[KEY_ID_SIZE];
	ck_random_fill(random, sizeof(random));
	g_autofree char *name = g_strconcat(CK_KEYS "/", ck_hex(random, sizeof(random)).text, NULL);
	g_autoptr(GBytes) wrapped = ck_key_wrap(config, master, secret, error);

	if (!wrapped || !ck_store_create(store, name, wrapped, error))
		return false;
	if (id)
		*id = g_path_get_basename(name);
	return true;
}

bool ck_access_create(ck_store *store, const struct ck_secret *secret, GError **error)
{
	struct ck_config config = {.encrypted = secret->kind != CK_SECRET_NONE};
	uint8_t master[CK_KEY_SIZE];

	if (!ck_store_prepare(store, error) || !check_unused(store, error))
		return false;
	ck_random_fill(config.id, sizeof(config.id));
	ck_random_fill(master, sizeof(master));

	/* The key goes first, so that no crash leaves a repository that nothing opens. */
	g_autoptr(ck_keys) keys = ck_keys_new(config.encrypted ? master : NULL);
	g_autoptr(GBytes) encoded = ck_config_encode(&config, keys);
	bool created = (!config.encrypted ||
			ck_access_add_key(store, &config, master, secret, NULL, error)) &&
		       ck_store_create(store, CK_CONFIG, encoded, error);
	OPENSSL_cleanse(master, sizeof(master));
	return created;
}

static bool find_key(ck_repo *repo, const struct ck_secret *secret, ck_pass *pass, GError **error)
{
	g_autoptr(GPtrArray) objects = ck_store_list(repo->data.store, CK_KEYS, error);
	if (!objects)
		return false;

	for (size_t i = 0; i < MIN(objects->len, CK_KEYS_MAX); i++) {
		const struct ck_object *object = objects->pdata[i];
		g_autoptr(GError) failure = NULL;
		g_autoptr(GBytes) key =
			ck_store_get(repo->data.store, object->name, CK_CONFIG_LIMIT, &failure);

		if (!key && !ck_error_is(failure, ENOENT) && !ck_error_is(failure, EFBIG))
			return ck_fail_with(error, failure);
		if (key && ck_key_unwrap(&repo->config, key, secret, repo->master_key, NULL)) {
			pass->key = g_steal_pointer(&key);
			return true;
		}
	}
	return ck_fail(error, EKEYREJECTED, "wrong %s: none of the keys of %s opens with it",
		       secret->kind == CK_SECRET_PASSWORD ? "password" : "key file",
		       ck_store_location(repo->data.store));
}

static ck_keys *unlock(ck_repo *repo, const struct ck_secret *secret, ck_pass *pass, GError **error)
{
	const char *location = ck_store_location(repo->data.store);
	bool has_secret = secret->kind != CK_SECRET_NONE;

	if (!ck_config_decode(pass->config, &repo->config, error)) {
		g_prefix_error(error, "%s: ", location);
		return NULL;
	}
	if (repo->config.encrypted != has_secret) {
		g_set_error(error, CK_ERROR, has_secret ? EKEYREJECTED : ENOKEY,
			    has_secret
				    ? "%s is not encrypted, but a key or password was given; if it "
				      "should be, it has been replaced"
				    : "%s is encrypted",
			    location);
		return NULL;
	}
	if (has_secret &&
	    !(pass->key ? ck_key_unwrap(&repo->config, pass->key, secret, repo->master_key, error)
			: find_key(repo, secret, pass, error)))
		return NULL;

	g_autoptr(ck_keys) keys = ck_keys_new(has_secret ? repo->master_key : NULL);
	if (ck_config_is_authentic(&repo->config, keys))
		return g_steal_pointer(&keys);
	g_set_error(error, CK_ERROR, EBADMSG, "%s: the config is damaged", location);
	return NULL;
}

static ck_keys *open_online(ck_repo *repo, const struct ck_secret *secret, ck_pass *pass,
			    GError **error)
{
	for (unsigned attempt = 1;; attempt++) {
		g_autoptr(GError) failure = NULL;

		clear_pass(pass);
		pass->config = ck_store_get(repo->data.store, CK_CONFIG, CK_CONFIG_LIMIT, &failure);
		ck_keys *keys = pass->config ? unlock(repo, secret, pass, &failure) : NULL;
		if (keys)
			return keys;
		/* Bytes can be damaged on the way, but each try of a password is slow. */
		if (pass->config &&
		    attempt < (ck_error_is(failure, EKEYREJECTED) ? 2 : CK_READ_ATTEMPTS))
			continue;
		if (ck_error_is(failure, ENOENT))
			g_set_error(error, CK_ERROR, ENOENT,
				    "%s is not a repository; `ckptfs init` makes one",
				    ck_store_location(repo->data.store));
		else
			g_propagate_error(error, g_steal_pointer(&failure));
		return NULL;
	}
}

static GBytes *read_file(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	char *bytes;
	size_t size;

	return g_file_get_contents(path, &bytes, &size, NULL) ? g_bytes_new_take(bytes, size)
							      : NULL;
}

static void keep_file(const char *directory, const char *name, GBytes *bytes)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	g_autoptr(GBytes) kept = read_file(directory, name);

	if (bytes && !(kept && g_bytes_equal(kept, bytes)))
		g_file_set_contents_full(path, g_bytes_get_data(bytes, NULL),
					 (ssize_t)g_bytes_get_size(bytes),
					 G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
}

static ck_keys *open_offline(ck_repo *repo, const struct ck_secret *secret, char **directories,
			     GError **error)
{
	g_autoptr(GError) failure = NULL;

	/* Each directory has a copy, and any may be damaged. */
	for (; *directories; directories++) {
		g_auto(ck_pass) pass = {read_file(*directories, CK_CONFIG),
					read_file(*directories, "key")};
		ck_keys *keys =
			pass.config ? unlock(repo, secret, &pass, failure ? NULL : &failure) : NULL;

		if (keys)
			return keys;
	}
	if (failure)
		g_propagate_error(error, g_steal_pointer(&failure));
	else
		g_set_error(error, CK_ERROR, ENOENT,
			    "the cache knows nothing of %s; use it once while online",
			    ck_store_location(repo->data.store));
	return NULL;
}

static char **directories_for_location(const struct ck_repo_options *options, const char *location)
{
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, location, -1);

	hash[2 * CK_REPO_ID_SIZE] = '\0';
	g_autoptr(ck_cache) cache = ck_cache_open(&options->cache, hash);
	return ck_cache_state_directories(cache);
}

ck_keys *ck_access_open(ck_repo *repo, const struct ck_repo_options *options, GError **error)
{
	g_auto(GStrv) directories =
		directories_for_location(options, ck_store_location(repo->data.store));
	if (options->offline)
		return open_offline(repo, &options->secret, directories, error);

	g_auto(ck_pass) pass = {0};
	ck_keys *keys = open_online(repo, &options->secret, &pass, error);
	for (char **directory = directories; keys && *directory; directory++) {
		keep_file(*directory, "key", pass.key);
		keep_file(*directory, CK_CONFIG, pass.config);
	}
	return keys;
}
