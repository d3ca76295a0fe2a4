#include "core/ops/keyring.h"
#include "core/ops/access.h"

#include <openssl/crypto.h>

static void free_key(void *element)
{
	struct ck_stored_key *key = element;

	g_free(key->id);
	g_bytes_unref(key->wrapped);
	g_free(key);
}

static int by_creation(const void *a, const void *b)
{
	int64_t first = (*(struct ck_stored_key *const *)a)->info.created;
	int64_t second = (*(struct ck_stored_key *const *)b)->info.created;

	return (first > second) - (first < second);
}

static bool load_key(ck_repo *repo, const struct ck_object *object, const struct ck_secret *secret,
		     GPtrArray *keys, GError **error)
{
	const char *id = object->name + strlen(CK_KEYS "/");
	uint8_t master[CK_KEY_SIZE];

	if (id[strspn(id, "0123456789abcdef")] || object->size > CK_CONFIG_LIMIT)
		return true; /* not ours */

	GBytes *wrapped = ck_store_get(repo->data.store, object->name, CK_CONFIG_LIMIT, error);
	if (!wrapped)
		return false;

	struct ck_stored_key *key = g_new(struct ck_stored_key, 1);
	*key = (struct ck_stored_key){.id = g_strdup(id), .wrapped = wrapped};
	key->in_use = ck_key_describe(wrapped, &key->info, NULL) &&
		      ck_key_unwrap(&repo->config, wrapped, secret, master, NULL);
	OPENSSL_cleanse(master, sizeof(master));
	g_ptr_array_add(keys, key);
	return true;
}

GPtrArray *ck_keyring_list(ck_repo *repo, const struct ck_secret *secret, GError **error)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(free_key);
	g_autoptr(GPtrArray) objects = NULL;

	if (!repo->config.encrypted)
		ck_fail(error, EINVAL, "the repository is not encrypted, so it has no keys");
	else
		objects = ck_store_list(repo->data.store, CK_KEYS, error);
	if (!objects)
		return NULL;
	for (size_t i = 0; i < objects->len; i++)
		if (!load_key(repo, objects->pdata[i], secret, keys, error))
			return NULL;
	g_ptr_array_sort(keys, by_creation);
	return g_steal_pointer(&keys);
}

/* The key with this id, or for NULL one that is in use. */
static const struct ck_stored_key *find_key(GPtrArray *keys, const char *id)
{
	for (size_t i = 0; i < keys->len; i++) {
		const struct ck_stored_key *key = keys->pdata[i];

		if (id ? g_ascii_strcasecmp(key->id, id) == 0 : key->in_use)
			return key;
	}
	return NULL;
}

char *ck_keyring_add(ck_repo *repo, const struct ck_secret *secret, GError **error)
{
	g_autoptr(GPtrArray) keys = ck_keyring_list(repo, secret, error);
	char *id = NULL;

	if (!keys)
		return NULL;
	if (find_key(keys, NULL))
		ck_fail(error, EEXIST, "that is key %s already", find_key(keys, NULL)->id);
	else if (keys->len >= CK_KEYS_MAX)
		ck_fail(error, ENOSPC, "a repository has at most %d keys: remove one", CK_KEYS_MAX);
	else
		ck_access_add_key(repo->data.store, &repo->config, repo->master_key, secret, &id,
				  error);
	return id;
}

bool ck_keyring_remove(ck_repo *repo, const char *id, const struct ck_secret *secret,
		       GError **error)
{
	g_autoptr(GPtrArray) keys = ck_keyring_list(repo, secret, error);
	if (!keys)
		return false;

	const struct ck_stored_key *key = find_key(keys, id), *own = find_key(keys, NULL);
	if (!key)
		return ck_fail(error, ENOENT, "there is no key %s: see `ckptfs key list`", id);
	if (key->in_use || !own)
		return ck_fail(
			error, EPERM,
			"key %s is in use: open the repository with another key to remove it", id);

	ck_store *store = repo->data.store;
	g_autofree char *name = ck_path_join(CK_KEYS, key->id);
	g_autofree char *own_name = ck_path_join(CK_KEYS, own->id);
	if (!ck_store_delete(store, (const char *const[]){name}, 1, error))
		return false;

	/*
	 * Two people may remove each other's keys at once. Each deletes and then looks for their
	 * own, so at least one misses it, and puts back the other.
	 */
	g_autoptr(GBytes) still_there = ck_store_get(store, own_name, CK_CONFIG_LIMIT, NULL);
	return still_there ||
	       (ck_store_put(store, name, key->wrapped, error) &&
		ck_fail(error, EAGAIN,
			"key %s stays, since the key in use may just have been removed", id));
}
