/* An open repository: every layer, wired together. Thread-safe. Open it after any fork. */
#pragma once
#include "core/txn/txn.h"

struct ck_repo_options {
	const char *url;
	struct ck_store_options store;
	struct ck_cache_options cache;
	struct ck_secret secret;
	bool offline; /* use local state alone */
	bool no_deltas;
	unsigned cores;	     /* 0 runs everything in the calling thread */
	unsigned uploads;    /* packs in flight, of 16 MiB each; 0 is the default */
	unsigned fold_every; /* commits; 0 is the default */
};

typedef struct ck_repo {
	struct ck_config config;
	uint8_t master_key[CK_KEY_SIZE]; /* if config.encrypted */
	bool offline;
	struct ck_data data;
	ck_kv *kv;
	ck_reader *reader;
	ck_writer *writer;
	struct ck_writer_options writer_options;
	ck_tree *tree;
	ck_txn *txn;
} ck_repo;

/* Encrypted if there is a secret. EEXIST if there is a repository already. */
bool ck_repo_init(const struct ck_repo_options *options, GError **error);
/*
 * Catches up with the log. ENOENT if there is no repository; ENOKEY if it needs a secret;
 * EKEYREJECTED for a wrong one; EHOSTUNREACH, within seconds, if the store does not answer.
 */
ck_repo *ck_repo_open(const struct ck_repo_options *options, GError **error);
/* The same, on a store that the repository then owns, even if this fails. */
bool ck_repo_init_on(ck_store *store, const struct ck_repo_options *options, GError **error);
ck_repo *ck_repo_open_on(ck_store *store, const struct ck_repo_options *options, GError **error);
void ck_repo_free(ck_repo *repo);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_repo, ck_repo_free)

/* CK_LIVE or CK_TRASH, as of the last commit seen. */
ck_entry *ck_repo_top(ck_repo *repo, const char *name, GError **error);
