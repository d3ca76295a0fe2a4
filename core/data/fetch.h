/* Gets chunks from the store: whole delta chains in one wave, each shared base decoded once. */
#pragma once
#include "core/data/blocks.h"
#include "core/data/data.h"
#include "core/index/resolver.h"

struct ck_want {
	struct ck_chunk chunk; /* this very copy */
	GBytes *plain;	       /* verified against the checksum */
	GBytes *payload;       /* as stored, but decrypted */
	GError *error;	       /* else ENOENT if an object is gone, or EBADMSG */
};

struct ck_fetch_options {
	ck_blocks *blocks; /* or NULL */
	bool cached_bases; /* look for the bases of deltas in the cache first */
	bool keep_payloads;
};

/* An empty array of struct ck_want that frees what they hold. */
GArray *ck_wants_new(void);
void ck_wants_add(GArray *wants, const struct ck_chunk *chunk);

/* Fails only if the store does. `resolver` finds the bases. */
bool ck_fetch(const struct ck_data *data, ck_resolver *resolver, GArray *wants,
	      const struct ck_fetch_options *options, GError **error);
/* The first error among them. */
bool ck_wants_check(const GArray *wants, GError **error);

/* The prefix of a delta. Points into `bases`, or into *joined, which the caller frees. */
struct ck_span ck_join_bases(GBytes *const *bases, size_t count, uint8_t **joined);
